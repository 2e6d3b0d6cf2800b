//! A flow's runs and waiting items, as a steward sees them and acts on them.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crosstie_engine::{
    Need, Queue, RequestAction,
    flow::{ItemRefusal, Message, MessageState},
};
use crosstie_model::Text;
use crosstie_store::{AuditEntry, Lease};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Flows, changes::FlowChanges, store::FlowStore};
use crate::{
    Caller, Invalid, Missing, PAGE_BYTES, Page, Paging, Repo, Result, UserText, WrongState,
    node::RETRY_PAUSE,
    paging::FEW_ROWS,
    view::{FlowView, MessageView, RunView},
};

/// How long an action waits for a run to end.
const LEASE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemState {
    Queued,
    Deferred,
    Failed,
    InDoubt,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MessageAction {
    Retry,
    Drop,
    /// The create in doubt made the record with this ID, or none.
    Settle(Option<String>),
}

impl ItemState {
    pub const ALL: [Self; 4] = [Self::InDoubt, Self::Failed, Self::Deferred, Self::Queued];

    /// The queue in which a hub flow's channel keeps its requests of this state.
    fn queue(self) -> Option<Queue> {
        match self {
            Self::Queued => Some(Queue::Ready),
            Self::Deferred => Some(Queue::Held),
            Self::Failed => Some(Queue::Failed),
            Self::InDoubt => None,
        }
    }

    fn states(self) -> &'static [MessageState] {
        match self {
            Self::Queued => &[MessageState::Queued],
            Self::Deferred => &[MessageState::Deferred],
            Self::Failed => &[MessageState::Failed],
            Self::InDoubt => &[MessageState::InDoubt, MessageState::Sending],
        }
    }
}

impl FlowStore {
    fn has_channel(&self) -> bool {
        self.flow().as_hub().is_some_and(|flow| flow.writes)
    }

    /// How many items are in this state: the flow's own messages, and the requests of its channel.
    pub fn waiting(&self, state: ItemState) -> Result<u64> {
        let requests =
            state.queue().filter(|_| self.has_channel()).map_or(Ok(0), |queue| self.requests_in(queue))?;
        Ok(self.count(state.states())? + requests)
    }

    /// Whether the flow's items may hold a field that is masked for the caller.
    fn withholds(&self) -> bool {
        self.domains().any(|domain| self.repo.masker(self.model(), domain).hides_any())
    }

    fn show(&self, run: impl Into<RunView>) -> RunView {
        if self.withholds() { run.into().withheld() } else { run.into() }
    }

    fn own_messages(&self, state: ItemState, after: i64, limit: usize) -> Result<Vec<Message>> {
        let mut found = Vec::new();
        for &state in state.states() {
            found.extend(self.messages_in(state, after, limit)?);
        }
        found.sort_by_key(|message| message.sequence);
        Ok(found)
    }

    fn own_page(&self, state: ItemState, paging: &Paging) -> Result<Page<Message>> {
        let (mut after, limit) = (paging.after(|_| true)?.unwrap_or(0), paging.wanted()? - 1);
        let (mut found, mut bytes) = (Vec::new(), 0);
        loop {
            let mut messages = self.own_messages(state, after, FEW_ROWS)?;
            // Two states are merged here, and each gave up to `FEW_ROWS`. Beyond that many in all, one state may have
            // unread messages that sort before those of the other.
            messages.truncate(FEW_ROWS);
            let Some(last) = messages.last() else { return Ok(Page { items: found, next: None }) };
            after = last.sequence;
            for message in messages {
                if found.len() == limit || bytes >= PAGE_BYTES {
                    return Ok(Page::of(found, true, |message| message.sequence));
                }
                bytes += message.item.to_string().len();
                found.push(message);
            }
        }
    }

    /// Its own items come first, then its channel's requests.
    fn page(&self, state: ItemState, paging: &Paging) -> Result<Page<MessageView>> {
        let channel = state.queue().filter(|_| self.has_channel());
        let mut in_channel = paging.cursor.as_deref().and_then(|cursor| cursor.strip_prefix("request."));
        if in_channel.is_none() {
            let mut page = self.own_page(state, paging)?.map(|message| MessageView::of(state, message));
            if self.withholds() {
                page = page.map(MessageView::withheld);
            }
            match channel {
                Some(_) if page.items.is_empty() => in_channel = Some(""),
                Some(queue) if page.next.is_none() && self.requests_in(queue)? > 0 => {
                    page.next = Some("request.".into())
                }
                _ => {}
            }
            if in_channel.is_none() {
                return Ok(page);
            }
        }
        let (domain, source) = self.channel()?;
        let paging = Paging {
            cursor: in_channel.filter(|cursor| !cursor.is_empty()).map(String::from),
            ..paging.clone()
        };
        let Page { items, next } =
            self.repo.channel(&domain.name, &source.name).requests(channel, &paging)?;
        let items = items.into_iter().map(|request| MessageView::of_request(state, request)).collect();
        Ok(Page { items, next: next.map(|cursor| format!("request.{cursor}")) })
    }

    fn act(&self, changes: &mut FlowChanges, mut message: Message, action: &MessageAction) -> Result<()> {
        let key = UserText::from(&message.key);
        let refused = |refusal| {
            let key = key.clone();
            match refusal {
                ItemRefusal::NotInDoubt => WrongState::ItemNotInDoubt { key },
                ItemRefusal::InDoubt => WrongState::ItemInDoubt { key },
                ItemRefusal::RowTaken { id, owner } => WrongState::RowTaken { key, id: (&id).into(), owner },
            }
        };
        match action {
            MessageAction::Retry => message.retry(self.flow()).map_err(refused)?,
            MessageAction::Drop => message.give_up(),
            MessageAction::Settle(made) => {
                message.check_may_settle().map_err(refused)?;
                let made = made.as_deref().map(|id| Text::from(id.trim()));
                if let Some(id) = &made {
                    if id.is_empty() || id.len() > self.repo.hub.limits().id_bytes {
                        return Err(Invalid::BadDestinationId.into());
                    }
                    if self.flow().as_hub().is_some_and(|flow| !flow.reads) {
                        message.check_may_adopt(id, self.mirrored_under(id)?).map_err(refused)?;
                    }
                }
                changes.settle(self, message, made);
                return Ok(());
            }
        }
        changes.keep(message);
        Ok(())
    }
}

impl Flows<'_> {
    /// Takes the leases of these flows, so that none of them runs until the result is dropped.
    pub(super) fn lease_on(&self, stores: &[FlowStore]) -> Result<Box<dyn Lease>> {
        let (mut lease, start) = (self.lease()?, Instant::now());
        for (name, store) in
            stores.iter().map(|store| (store.lease_name(), store)).collect::<BTreeMap<_, _>>()
        {
            while !lease.take(&name)? {
                if start.elapsed() > LEASE_TIMEOUT {
                    return Err(WrongState::FlowRunning { flow: store.flow().name.clone() }.into());
                }
                std::thread::sleep(RETRY_PAUSE);
            }
        }
        Ok(lease)
    }

    /// Writes to the audit log who asked for a run, and then calls `run`. A steward may start a run, but the flow
    /// itself needs an admin's rights, so `run` is given the repository with those.
    pub fn run(
        &self,
        flow: &str,
        how: &str,
        run: impl FnOnce(&Repo) -> Result<Option<RunView>>,
    ) -> Result<Option<RunView>> {
        self.repo.check(Need::Steward)?;
        let store = FlowStore::named(self.repo, flow)?;
        self.repo
            .write_ungrouped(Need::Steward)?
            .0
            .commit_audited(AuditEntry::new("run_flow").to([flow]).with(how))?;
        Ok(run(&self.repo.hub.repo(&self.repo.name, Caller::operator(&self.repo.caller.name)))?
            .map(|run| store.show(run)))
    }

    pub fn list(&self) -> Result<Vec<FlowView>> {
        self.repo.check(Need::ReadAll)?;
        let show = |store: &FlowStore| {
            Ok(FlowView {
                name: store.name().into(),
                last_run: store.last_run()?.map(|run| store.show(run)),
                queued: store.waiting(ItemState::Queued)?,
                deferred: store.waiting(ItemState::Deferred)?,
                failed: store.waiting(ItemState::Failed)?,
                in_doubt: store.waiting(ItemState::InDoubt)?,
            })
        };
        FlowStore::all(self.repo, &self.repo.model()?).iter().map(show).collect()
    }

    /// Newest first.
    pub fn runs(&self, flow: &str, paging: &Paging) -> Result<Page<RunView>> {
        self.repo.check(Need::ReadAll)?;
        let store = FlowStore::named(self.repo, flow)?;
        let runs = store.read()?.runs_before(
            store.id,
            paging.after(|_| true)?.unwrap_or(i64::MAX),
            paging.wanted()?,
        )?;
        Ok(paging.page(runs, |run| run.number).map(|run| store.show(run)))
    }

    /// The items in one state, or in each state in turn.
    pub fn messages(
        &self,
        flow: &str,
        state: Option<ItemState>,
        paging: &Paging,
    ) -> Result<Page<MessageView>> {
        self.repo.check(Need::ReadAll)?;
        let store = FlowStore::named(self.repo, flow)?;
        let states: Vec<_> =
            ItemState::ALL.into_iter().filter(|&one| state.is_none_or(|state| state == one)).collect();
        let (mut at, mut cursor) = match paging.cursor.as_deref().and_then(|cursor| cursor.split_once(':')) {
            Some((at, rest)) => (
                at.parse().unwrap_or(states.len()),
                Some(rest.into()).filter(|rest: &String| !rest.is_empty()),
            ),
            None => (0, paging.cursor.clone()),
        };
        let (room, mut items, mut bytes) = (paging.wanted()? - 1, Vec::new(), 0);
        while let Some(&state) = states.get(at).filter(|_| items.len() < room && bytes < PAGE_BYTES) {
            let page = store.page(state, &Paging { limit: Some(room - items.len()), cursor })?;
            bytes += page.items.iter().map(|message| message.item.to_string().len()).sum::<usize>();
            items.extend(page.items);
            at += usize::from(page.next.is_none());
            cursor = page.next;
        }
        Ok(Page { items, next: (at < states.len()).then(|| format!("{at}:{}", cursor.unwrap_or_default())) })
    }

    /// Acts on all of a direct flow's items, or on none. A retried or settled item goes with the next run.
    pub fn act_on_messages(&self, flow: &str, keys: &[String], action: &MessageAction) -> Result<()> {
        self.repo.check(Need::Steward)?;
        let store = FlowStore::named(self.repo, flow)?;
        if keys.len() > 1 && matches!(action, MessageAction::Settle(Some(_))) {
            return Err(Invalid::OneIdForManyItems.into());
        }
        let _lease = self.lease_on(std::slice::from_ref(&store))?;
        let keys: Vec<Text> = keys.iter().map(|key| key.as_str().into()).collect();
        let mut changes = FlowChanges::default();
        for (key, message) in keys.iter().zip(store.messages(&keys)?) {
            let request_action = match (message, action) {
                (Some(message), _) => {
                    store.act(&mut changes, message, action)?;
                    continue;
                }
                (None, MessageAction::Retry) if store.has_channel() => RequestAction::Retry,
                (None, MessageAction::Drop) if store.has_channel() => RequestAction::Drop,
                _ => {
                    return Err(Missing::UnknownItem { flow: flow.into(), key: key.into() }.into());
                }
            };
            let (domain, source) = store.channel()?;
            self.repo.channel(&domain.name, &source.name).act_on_request(key, request_action)?;
        }
        let verb = match action {
            MessageAction::Retry => "retry_item",
            MessageAction::Drop => "drop_item",
            MessageAction::Settle(_) => "settle_item",
        };
        store.write_changes(changes, None)?.commit_audited(AuditEntry::new(verb).to([flow]).to(keys))
    }
}
