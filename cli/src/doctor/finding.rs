//! One line of the doctor's report.

use std::fmt::{self, Display};

use crate::terminal::harmless;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Works,
    /// Tracing works without it.
    Optional,
    Fails,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub(super) verdict: Verdict,
    subject: &'static str,
    seen: String,
    fix: Option<String>,
}

impl Finding {
    pub(super) fn works(subject: &'static str, seen: impl Display) -> Self {
        Self { verdict: Verdict::Works, subject, seen: seen.to_string(), fix: None }
    }

    pub(super) fn fails(subject: &'static str, seen: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Fails, fix: Some(fix.to_string()), ..Self::works(subject, seen) }
    }

    pub(super) fn optional(subject: &'static str, seen: impl Display, fix: impl Display) -> Self {
        Self { verdict: Verdict::Optional, ..Self::fails(subject, seen, fix) }
    }
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Works => "ok",
            Verdict::Optional => "note",
            Verdict::Fails => "FAIL",
        };
        let mut label = format!("{verdict:6}{}", self.subject);
        let fix = self.fix.as_ref().map(|fix| format!("fix: {fix}"));
        for line in self.seen.lines().chain(fix.as_deref()) {
            writeln!(formatter, "{:20}{}", std::mem::take(&mut label), harmless(line))?;
        }
        Ok(())
    }
}
