//! An operator changes the model while traffic goes on. None of these changes may lose or repeat anything.

use crosstie_hub::Deploy;
use fastrand::Rng;
use serde_json::json;

use crate::{
    CheckResult,
    setup::Field,
    world::{Channel, Rules, World},
};

impl<R: Rules> World<'_, R> {
    pub fn change_model(&mut self, (system, kind): Channel, rng: &mut Rng) -> CheckResult {
        let (name, new_field) = (self.setup.systems[system].name, format!("extra{}", self.tick()));
        let domain = &mut self.model["domains"][kind.name()];
        let what = match rng.u8(..4) {
            0 => {
                let format = &mut domain["sources"][name]["channel"];
                *format = json!(if format == "full" { "changed" } else { "full" });
                format!("{name}'s channel is {format}")
            }
            1 => {
                domain["fields"][&new_field] = json!("text");
                format!("{new_field} is added")
            }
            _ => {
                let field = [Field::Parent, Field::Partner][rng.usize(..2)].name();
                let option = ["enforce_incoming", "enforce_outgoing"][rng.usize(..2)];
                let flag = &mut domain["fields"][field][option];
                *flag = json!(*flag == false);
                format!("{option} of {field} is {flag}")
            }
        };
        self.node
            .call_until_done(|repo| repo.deployer().deploy(&self.model.to_string(), Deploy::default()))?;
        self.trace.push(format!("model: in {}, {what}", kind.name()));
        self.tally.count("model changes", 1);
        Ok(())
    }
}
