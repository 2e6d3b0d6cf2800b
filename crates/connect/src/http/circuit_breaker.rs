//! Tells trouble with some records from trouble with all of them, by how many calls running have had it.

use super::transport::Response;
use crate::Fault;

/// After this many items running have had no good answer, the system is taken to be down.
const MAX_UNANSWERED: usize = 10;
/// Restricted records often stand together, and a 403 costs only one quick call, so this is more.
const MAX_FORBIDDEN: usize = 50;

#[derive(Default)]
pub(super) struct CircuitBreaker {
    unanswered: usize,
    forbidden: usize,
    /// How many of the writes have failed before.
    pub expected: usize,
    /// A write has been taken, so a 403 is about its record.
    may_write: bool,
}

impl CircuitBreaker {
    pub fn note_fault(&mut self, fault: &Fault) {
        self.unanswered += usize::from(matches!(fault, Fault::Unanswered(..)));
    }

    /// For an answer to a write, if it comes from the system itself.
    pub fn note_answer(&mut self, response: &Response) {
        self.unanswered = 0;
        self.may_write |= response.is_success();
        self.forbidden += usize::from(response.status == 403);
    }

    /// Each count starts again once it has stopped some calls, so the same few records cannot stop all that follow.
    pub fn check(&mut self) -> Result<(), Fault> {
        if self.unanswered >= MAX_UNANSWERED {
            self.unanswered = 0;
            return Err(Fault::Stopped(format!(
                "{MAX_UNANSWERED} calls running had no good answer. The rest wait for the next run"
            )));
        }
        if self.forbidden >= MAX_FORBIDDEN + self.expected && !self.may_write {
            self.forbidden = 0;
            return Err(Fault::Stopped(format!(
                "{MAX_FORBIDDEN} writes were answered with 403, and none was taken. Check the connection's auth"
            )));
        }
        Ok(())
    }
}
