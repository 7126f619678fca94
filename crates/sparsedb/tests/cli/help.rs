//! `--help` and shell completions.

use crate::support::run;

#[test]
fn every_commands_help_has_an_example() {
    let overview = run(&["--help"]).ok();
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|command| !["", "help"].contains(command))
        .collect();
    assert!(commands.contains(&"serve"), "{overview}");
    for command in commands {
        let help = run(&[command, "--help"]).ok();
        let (_, example) = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}"));
        assert!(example.contains(&format!("sparsedb {command}")), "{help}");
    }
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = run(&["completions", shell]).ok();
        assert!(script.contains("serve") && script.contains("index-lag"), "{shell}");
    }
}
