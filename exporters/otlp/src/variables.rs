//! Reading the `OTEL_*` variables by the specification's common rules.

use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::Error;

/// Gives the value of an environment variable.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The [`Lookup`] for this process's environment.
pub fn process_variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// The environment, and the warnings about it.
pub(crate) struct Variables<'a> {
    lookup: Lookup<'a>,
    pub(crate) warnings: Vec<String>,
}

/// A variable that is set.
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl<'a> Variables<'a> {
    pub(crate) fn new(lookup: Lookup<'a>) -> Self {
        Self { lookup, warnings: Vec::new() }
    }

    /// An empty variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.lookup)(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
    }

    pub(crate) fn is(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|variable| variable.value.eq_ignore_ascii_case(word))
    }

    /// The specification wants a bad number or keyword reported and then ignored.
    pub(crate) fn parse<T: FromStr<Err: Display>>(
        &mut self,
        variable: Option<Variable>,
    ) -> Option<T> {
        let variable = variable?;
        let parsed = variable.value.to_ascii_lowercase().parse();
        parsed.map_err(|cause| self.ignore(variable.error(cause))).ok()
    }

    pub(crate) fn ignore(&mut self, error: Error) {
        self.warnings.push(format!("ignoring {error}"));
    }
}

impl Variable {
    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::Variable { name: self.name.clone(), cause: cause.to_string() }
    }

    /// The value as comma-separated, percent-encoded `key=value` pairs.
    pub(crate) fn pairs(&self) -> Result<Vec<(String, String)>, Error> {
        let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let entries = (1..).zip(self.value.split(','));
        entries
            .filter(|(_, entry)| !entry.trim().is_empty())
            .map(|(number, entry)| match entry.split_once('=') {
                Some((key, value)) if !key.trim().is_empty() => Ok((decode(key), decode(value))),
                _ => Err(self.error(format_args!("entry {number} is not key=value"))),
            })
            .collect()
    }
}
