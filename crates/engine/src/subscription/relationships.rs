//! A relationship is imported only once both of its ends are here, so it never arrives dangling.

use crosstie_model::{ChangeKind, EventType, ImportAction, ImportKind, RecordId, Reference, Strategy, Value};

use super::{
    Consideration, Occasion, Orders, Subject,
    course::{Course, Footing, Reason},
};
use crate::{Engine, Fault, Membership};

/// A relationship's start and end, which are both live at the publisher.
type Ends<'e> = [(Subject<'e>, Footing); 2];

impl Engine<'_> {
    pub(super) fn ends_to_simulate(&mut self, of: &Consideration) -> Result<Vec<RecordId>, Fault> {
        let mut absent = Vec::new();
        self.each_that_may_pull(of, |_, ends| {
            absent
                .extend(ends.iter().filter(|(_, footing)| !footing.is_here()).map(|(end, _)| end.record.id));
        })?;
        Ok(absent)
    }

    pub(super) fn import_missing_ends(
        &mut self,
        of: &Consideration,
        orders: &mut Orders,
    ) -> Result<(), Fault> {
        let mut missing = Vec::new();
        self.each_that_may_pull(of, |relationship, ends| {
            if obstacle(of.strategy(relationship), ends).is_none() {
                let absent =
                    ends.iter().filter(|(_, footing)| !footing.is_here() && !footing.is_unsubscribed());
                missing.extend(absent.map(|(end, _)| end.record.id));
            }
        })?;
        for end in crate::index::sorted_set(missing).into_iter().filter_map(|id| of.subject(id)) {
            let mut footing = self.footing(end.fit.key(end.record.id))?;
            footing.mark.membership = Membership::MissingEnd;
            self.order(end, Some(Course::Import(ImportAction::Copy)), footing, Vec::new(), orders)?;
        }
        Ok(())
    }

    pub(super) fn import_relationships(
        &mut self,
        of: &Consideration,
        orders: &mut Orders,
    ) -> Result<(), Fault> {
        for (id, is_named) in self.named_here(of, true) {
            let Some(subject) = of.subject(id) else { continue };
            let (mut footing, merges) = self.footing_after_merges(subject)?;
            let course = Some(self.relationship_course(of, subject, &footing)?)
                .filter(|_| is_named || footing.is_here());
            if matches!(course, Some(Course::Import(_))) {
                footing.mark.membership = Membership::Own;
            }
            self.order(subject, course, footing, merges, orders)?;
            let ends = subject.record.ends.into_iter().flatten().filter_map(|end| of.subject(end));
            for end in ends.filter(|end| !end.record.is_live()) {
                let key = end.fit.key(end.record.id);
                let mark = crate::Mark { holds_relationships: true, ..self.set.mark(&key)? };
                self.set.put_mark(&key, mark)?;
            }
        }
        Ok(())
    }

    /// One that could not be imported now for the sake of an end does not stay either, or the result would
    /// depend on whether it was considered before that end changed.
    pub(super) fn relationship_course(
        &mut self,
        of: &Consideration,
        subject: Subject,
        footing: &Footing,
    ) -> Result<Course, Fault> {
        let course = of.course(subject, footing);
        let is_removable =
            (footing.has_live_link() || footing.entry.is_some()) && !subject.fit.ignores(ChangeKind::Deleted);
        if !subject.record.is_live() || !course.sends_values() && !is_removable {
            return Ok(course);
        }
        let ends = match self.ends(of, subject)? {
            Ok(ends) => ends,
            // An end whose delete is ignored stays, and so do its relationships.
            Err(_)
                if footing.is_here()
                    && subject.fit.subscription.ignored.contains(&EventType::EntityDeleted) =>
            {
                return Ok(course);
            }
            Err(_) if is_removable => return Ok(Course::Remove),
            Err(reason) => return Ok(Course::Leave(reason)),
        };
        if footing.is_here() {
            let is_stranded = is_removable
                && course == Course::Refresh
                && of.may_pull(&ends)
                && self.has_moved_out_of_reach(subject, footing, &ends)?;
            return Ok(if is_stranded { Course::Remove } else { course });
        }
        let absent = ends.iter().find(|(_, footing)| !footing.has_live_link());
        let absent = absent.map(|(end, _)| Reason::EndNotSubscribed(end.record.id));
        Ok(obstacle(of.strategy(subject), &ends).or(absent).map_or(course, Course::Leave))
    }

    /// Whether an end is another record than it was, and one that is not here.
    fn has_moved_out_of_reach(
        &mut self,
        subject: Subject,
        footing: &Footing,
        ends: &Ends,
    ) -> Result<bool, Fault> {
        if ends.iter().all(|(_, end)| end.is_here()) {
            return Ok(false);
        }
        let Some((record, place)) = self.linked(&footing.key)? else { return Ok(true) };
        let held = subject
            .fit
            .domain
            .ends()
            .into_iter()
            .flatten()
            .map(|(field, _)| record.replicas[place].view.value(field.id));
        let is_held =
            |held: &Value, end: &Footing| *held == Value::Reference(Reference::Foreign(end.key.key.clone()));
        Ok(held.zip(ends).any(|(held, (_, end))| !end.is_here() && !is_held(held, end)))
    }

    fn ends<'c>(
        &mut self,
        of: &Consideration<'c>,
        relationship: Subject,
    ) -> Result<Result<Ends<'c>, Reason>, Fault> {
        let Some(ids) = relationship.record.ends else { return Ok(Err(Reason::EndPending)) };
        match ids.map(|id| of.subject(id).filter(|end| end.record.is_live()).ok_or(Reason::EndNotLive(id))) {
            [Ok(start), Ok(end)] => {
                let mut with_footing =
                    |end: Subject<'c>| Ok::<_, Fault>((end, self.footing(end.fit.key(end.record.id))?));
                Ok(Ok([with_footing(start)?, with_footing(end)?]))
            }
            [Err(reason), _] | [_, Err(reason)] => Ok(Err(reason)),
        }
    }

    /// Visits the relationships that are to be imported or refreshed, and that may bring their ends in for that.
    fn each_that_may_pull(
        &mut self,
        of: &Consideration,
        mut visit: impl FnMut(Subject, &Ends),
    ) -> Result<(), Fault> {
        for (id, is_named) in self.named_here(of, true) {
            let Some(subject) = of.subject(id).filter(|subject| subject.record.is_live()) else { continue };
            let footing = self.footing(subject.fit.key(id))?;
            if (is_named || footing.is_here())
                && of.course(subject, &footing).sends_values()
                && let Ok(ends) = self.ends(of, subject)?
                && of.may_pull(&ends)
            {
                visit(subject, &ends);
            }
        }
        Ok(())
    }
}

impl Consideration<'_> {
    fn strategy(&self, relationship: Subject) -> Strategy {
        match relationship.fit.import.kind {
            ImportKind::Relationships(strategy) if !self.is_requested(relationship.record.id) => strategy,
            _ => Strategy::All,
        }
    }

    /// A record that came in only as a missing end pulls in nothing further.
    fn may_pull(&self, ends: &Ends) -> bool {
        let Occasion::FollowUp(subscribed) = self.occasion else { return true };
        ends.iter().any(|(end, footing)| {
            !footing.is_missing_end() && subscribed.binary_search(&end.record.id).is_ok()
        })
    }
}

/// Why the strategy does not hold, if it does not.
fn obstacle(strategy: Strategy, [start, end]: &Ends) -> Option<Reason> {
    let absent = |(end, footing): &(Subject, Footing)| {
        (!footing.has_live_link()).then_some(Reason::EndNotSubscribed(end.record.id))
    };
    let not_its_own = |one: &(Subject, Footing)| {
        absent(one).or(one.1.is_missing_end().then_some(Reason::MissingEnd(one.0.record.id)))
    };
    match strategy {
        Strategy::BothEnds => absent(start).or(absent(end)),
        Strategy::Start => not_its_own(start),
        Strategy::End => not_its_own(end),
        Strategy::All => None,
    }
}
