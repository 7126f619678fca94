//! Writing a table to a folder in Amazon's export format, with its definition beside it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU16;
use std::path::Path;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use flate2::{Compression, CrcWriter};
use md5::{Digest, Md5};
use serde::Serialize;
use serde_json::json;
use sparsedb_files::{DEFINITION, MANIFEST_FILES, MANIFEST_SUMMARY, table_file};
use sparsedb_model::StoredItem;

use crate::error::refuse;
use crate::scan::ScanOptions;
use crate::{Endpoint, Error, Result, Table, private};

const DATA_FILE: &str = "data/items.json.gz";
/// The items bear this name until all else is written, so that an export which was cut short
/// cannot be imported as if it were whole.
const UNFINISHED_FILE: &str = "data/items.unfinished";

/// What an export has written.
#[derive(Debug, Default, Serialize)]
pub struct Exported {
    /// The items.
    pub items: u64,
    /// Their size as DynamoDB counts it.
    pub bytes: u64,
    /// What reading them cost.
    pub read_units: f64,
}

impl Endpoint {
    /// Exports a table into a new or empty folder. `progress` hears how many items are written.
    pub async fn export(
        &self,
        mut table: Table,
        folder: &Path,
        segments: NonZeroU16,
        progress: impl Fn(u64),
    ) -> Result<Exported> {
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!("{} is not empty: export into a new folder", folder.display());
        }
        self.add_filters(&mut table).await?;
        table.take_in_vector_indexes();
        table.definition.ttl_attribute = self.time_to_live(&table.name).await?;

        let mut writer = ExportFiles::create(folder).map_err(Error::file(folder))?;
        let mut scan = self.scan(&table, ScanOptions::whole(segments, self.read_pace(&table)));
        while let Some(page) = scan.next().await? {
            writer.exported.read_units += page.read_units;
            writer.add(&page.items).map_err(Error::file(folder))?;
            progress(writer.exported.items);
        }
        writer.finish(folder, table).map_err(Error::file(folder))
    }
}

struct ExportFiles {
    text: CrcWriter<GzEncoder<Checksummed>>,
    exported: Exported,
    started: SystemTime,
}

impl ExportFiles {
    fn create(folder: &Path) -> io::Result<Self> {
        private::create_folder(&folder.join("data"))?;
        let file = Checksummed(private::create_file(&folder.join(UNFINISHED_FILE))?, Md5::new());
        let text = CrcWriter::new(GzEncoder::new(file, Compression::fast()));
        Ok(Self { text, exported: Exported::default(), started: SystemTime::now() })
    }

    fn add(&mut self, items: &[StoredItem]) -> io::Result<()> {
        let mut lines = Vec::new();
        for item in items.iter().map(StoredItem::view) {
            self.exported.items += 1;
            self.exported.bytes += item.size() as u64;
            lines.extend_from_slice(br#"{"Item":"#);
            item.write_json(&mut lines);
            lines.extend_from_slice(b"}\n");
        }
        self.text.write_all(&lines)
    }

    fn finish(self, folder: &Path, table: Table) -> io::Result<Exported> {
        let text_checksum = self.text.crc().sum();
        let Checksummed(file, checksum) = self.text.into_inner().finish()?;
        file.sync_all()?;
        let time = |time| humantime::format_rfc3339_millis(time).to_string();
        let listed = json!({
            "itemCount": self.exported.items,
            "md5Checksum": BASE64_STANDARD.encode(checksum.finalize()),
            "textCrc32": text_checksum,
            "dataFileS3Key": DATA_FILE,
        });
        let summary = json!({
            "version": "2020-06-30",
            "startTime": time(self.started),
            "endTime": time(SystemTime::now()),
            "manifestFilesS3Key": MANIFEST_FILES,
            "billedSizeBytes": self.exported.bytes,
            "itemCount": self.exported.items,
            "outputFormat": "DYNAMODB_JSON",
            "exportType": "FULL_EXPORT",
        });
        for (name, json) in [
            (DEFINITION, table_file::write(&table)?),
            (MANIFEST_FILES, listed.to_string()),
            (MANIFEST_SUMMARY, summary.to_string()),
        ] {
            let mut file = private::create_file(&folder.join(name))?;
            writeln!(file, "{json}")?;
            file.sync_all()?;
        }
        fs::rename(folder.join(UNFINISHED_FILE), folder.join(DATA_FILE))?;
        Ok(self.exported)
    }
}

struct Checksummed(File, Md5);

impl Write for Checksummed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
