//! `chanter completions`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut crate::Arguments::command(), "chanter", &mut script);
    Output { json: false }.print(&(), String::from_utf8(script)?)
}
