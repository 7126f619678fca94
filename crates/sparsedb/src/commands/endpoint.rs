//! The flags of every command that works through an endpoint's API.

use std::num::NonZeroU16;

use sparsedb_client::{Endpoint, ScanLimits, Target};

#[derive(clap::Args)]
#[command(next_help_heading = "Endpoint")]
pub struct EndpointArgs {
    /// The server to work on [default: http://127.0.0.1:8000]
    #[arg(long, env = "AWS_ENDPOINT_URL", value_name = "URL", hide_env_values = true)]
    endpoint_url: Option<String>,

    /// Allow Amazon DynamoDB, with the AWS CLI's profiles and other sources of credentials
    #[arg(long)]
    aws: bool,

    /// The AWS region, in place of the environment's
    #[arg(long)]
    region: Option<String>,
}

impl EndpointArgs {
    pub async fn connect(&self) -> sparsedb_client::Result<Endpoint> {
        let (url, region) = (self.endpoint_url.clone(), self.region.clone());
        Endpoint::connect(Target { url, aws: self.aws, region }).await
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scanning")]
pub struct ScanArgs {
    /// How many parts of the table to read at once
    #[arg(long, value_name = "N", default_value = "4")]
    segments: NonZeroU16,

    /// The most read units to use a second
    #[arg(long, value_name = "N", value_parser = rate)]
    max_read_units: Option<f64>,
}

impl ScanArgs {
    pub fn limits(&self) -> ScanLimits {
        ScanLimits { segments: self.segments, max_read_units: self.max_read_units }
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| *rate >= 0.1).ok_or("give a number of at least 0.1")
}
