//! A browser's sign-in. A session has no rights of its own: its token is looked up again on every request.

use std::time::Duration;

use crosstie_engine::{Need, Session};
use crosstie_store::{AuditEntry, Lock, LockWait, TokenDigest};

use super::{
    caller::Caller,
    tokens::{FixedToken, new_secret},
};
use crate::{Hub, Result, Unauthorized};

/// A working day.
pub const SESSION_LIFE: Duration = Duration::from_hours(12);

impl Hub {
    /// Returns the session's secret. A source's token is for a program, and gets none.
    pub fn sign_in(&self, token: &str, fixed: Option<FixedToken>) -> Result<String> {
        let secret = new_secret("xs");
        let (caller, session) = match fixed.and_then(|fixed| fixed.caller(token).zip(Some(fixed))) {
            Some((caller, fixed)) => (caller, Session::OfFixedToken(fixed.0.sealed_with(&secret))),
            None => self.authenticate(token).map(|caller| (caller.clone(), Session::OfToken(caller.name)))?,
        };
        caller.check(Need::Overview)?;
        let mut tx = self.store().write()?;
        tx.lock(Lock::Name("sessions"), LockWait::Forever)?;
        tx.remove_expired_sessions(self.now())?;
        tx.add_session(TokenDigest::of(&secret), self.now().after(SESSION_LIFE), &session)?;
        self.commit_audited(tx, &caller, caller.grant.repo.as_deref(), AuditEntry::new("sign_in"))?;
        Ok(secret)
    }

    pub fn resume_session(&self, secret: &str, fixed: Option<FixedToken>) -> Result<Caller> {
        let mut tx = self.store().read()?;
        let caller = match tx.live_session(TokenDigest::of(secret), self.now())? {
            Some(Session::OfToken(name)) => {
                tx.token_named(&name)?.map(|token| self.holder_of(token)).transpose()?
            }
            Some(Session::OfFixedToken(seal)) => {
                fixed.filter(|fixed| fixed.0.sealed_with(secret) == seal).map(|_| FixedToken::holder())
            }
            None => None,
        };
        caller.ok_or_else(|| Unauthorized::SessionEnded.into())
    }

    pub fn sign_out(&self, secret: &str) -> Result<()> {
        let mut tx = self.store().write()?;
        tx.remove_session(TokenDigest::of(secret))?;
        self.commit(tx)
    }
}
