//! Defines the flag `--disable` of `fauxmetal run` and `fauxmetal up`, which turns off emulated controllers.

use clap::builder::PossibleValuesParser;

use crate::controllers::{
    descriptor::{Disabled, Name},
    registry,
};

const NONE: &str = "none";

#[derive(Debug, clap::Args)]
pub struct Disable {
    /// Leave this controller's work to one of your own (repeatable) [default: none]
    #[arg(
        long = "disable",
        value_name = "CONTROLLER",
        value_delimiter = ',',
        ignore_case = true,
        value_parser = PossibleValuesParser::new(registry::names().into_iter().map(Name::as_str).chain([NONE])),
    )]
    disabled: Vec<String>,
}

impl Disable {
    /// Returns the controllers to disable, or `None` if the flag was not given.
    pub fn controllers(&self) -> Option<Disabled> {
        let is_given = |name: &Name| self.disabled.iter().any(|given| given.eq_ignore_ascii_case(name.as_str()));
        (!self.disabled.is_empty()).then(|| registry::names().into_iter().filter(is_given).collect())
    }
}
