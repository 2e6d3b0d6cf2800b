//! `examples/vendure`: a shop's orders and their lines, over GraphQL, and a table of each.

use std::{thread, time::Duration};

use crosstie_testkit::Application;
use serde_json::{Value as Json, json};

use super::{Kill, Trial};
use crate::support::{Client, assert_says};

struct Vendure {
    server: Application,
    /// The administrator's session, as an `Authorization` header.
    session: String,
    trial: Trial,
}

impl Vendure {
    /// The shop sells tea, a cup and a pot, which are its variants 1, 2 and 3.
    fn start() -> Option<Self> {
        let server = Application::vendure()?;
        let login = format!(
            "mutation {{ login(username: \"admin\", password: \"{}\") {{ __typename }} }}",
            Application::SECRET
        );
        let answer =
            Client(server.url.clone()).respond("POST /admin-api", &[], &json!({"query": login}).to_string());
        let session = format!("Bearer {}", answer.unwrap().headers()["vendure-auth-token"].to_str().unwrap());
        let trial = Trial::new(&server, |call| call.body.contains("mutation"));
        let mut shop = Self { server, session, trial };
        let set_up = shop.ask(
            r#"mutation {
                createZone(input: {name: "World"}) { id }
                updateChannel(input: {id: 1, defaultTaxZoneId: 1, defaultShippingZoneId: 1}) { __typename }
                createTaxCategory(input: {name: "Standard", isDefault: true}) { id }
                createTaxRate(input: {name: "None", enabled: true, value: 0, categoryId: 1, zoneId: 1}) { id }
                updateGlobalSettings(input: {trackInventory: false}) { __typename }
                createApiKey(input: {roleIds: [1], translations: [{languageCode: en, name: "Crosstie"}]}) { apiKey }
            }"#,
        );
        for (id, sku) in (1..).zip(["tea", "cup", "pot"]) {
            let name = format!("languageCode: en, name: \"{sku}\"");
            shop.ask(&format!(
                r#"mutation {{
                    createProduct(input: {{translations: [{{{name}, slug: "{sku}", description: ""}}]}}) {{ id }}
                    createProductVariants(input: [{{productId: {id}, sku: "{sku}", price: 100, translations: [{{{name}}}]}}]) {{ id }}
                }}"#
            ));
        }
        let key = set_up["createApiKey"]["apiKey"].as_str().unwrap();
        shop.trial.environment =
            vec![("VENDURE_URL", shop.trial.relay.url.clone()), ("VENDURE_KEY", key.into())];
        shop.trial.deploy(
            include_str!("../../../../../examples/vendure/crosstie.yaml"),
            include_str!("../../../../../examples/vendure/schema.sql"),
        );
        // The table knows the pot already, so the two sides' IDs differ.
        shop.trial.sql("INSERT INTO item (id, sku) VALUES (70, 'pot')");
        Some(shop)
    }

    /// Makes a call as the shop's administrator would, behind the flow's back.
    #[track_caller]
    fn ask(&self, query: &str) -> Json {
        let (headers, body) = ([("authorization", &*self.session)], json!({"query": query}).to_string());
        let (_, mut answer) =
            Client(self.server.url.clone()).try_call("POST /admin-api", &headers, &body).unwrap();
        assert!(answer["errors"].is_null(), "{query}: {answer}");
        answer["data"].take()
    }

    #[track_caller]
    fn change(&self, mutation: &str) {
        let answer = self.ask(&format!("mutation {{ result: {mutation} {{ __typename }} }}"));
        assert!(!answer["result"]["__typename"].as_str().unwrap().ends_with("Error"), "{answer}");
    }

    /// Each order as its code and its lines, such as `2 cup, 1 tea`.
    fn orders(&self) -> Vec<(String, String)> {
        let answer = self.ask("{ orders(options: {sort: {id: ASC}}) { items { code lines { quantity productVariant { sku } } } } }");
        let order = |order: &Json| {
            let lines = order["lines"].as_array().unwrap().iter();
            let mut lines =
                Vec::from_iter(lines.map(|line| {
                    (line["productVariant"]["sku"].as_str().unwrap(), line["quantity"].to_string())
                }));
            lines.sort();
            let lines = Vec::from_iter(lines.iter().map(|(sku, quantity)| format!("{quantity} {sku}")));
            (order["code"].as_str().unwrap().into(), lines.join(", "))
        };
        answer["orders"]["items"].as_array().unwrap().iter().map(order).collect()
    }

    /// Each sale as `code|lines`.
    fn sales(&self) -> Vec<String> {
        self.trial.rows(
            "SELECT code, (SELECT group_concat(quantity || ' ' || sku, ', ' ORDER BY sku)
                           FROM sale_line JOIN item ON item.id = item_id WHERE sale_id = sale.id)
             FROM sale ORDER BY code",
        )
    }

    /// Syncs, checks that both sides hold orders with these lines, and returns how many writes the shop was sent.
    #[track_caller]
    fn sync_to(&self, expected: &[&str]) -> usize {
        let (writes, mut orders) = (self.trial.sync(), self.orders());
        assert_eq!(Vec::from_iter(orders.iter().map(|(_, lines)| lines)), expected, "in Vendure");
        orders.sort();
        assert_eq!(
            self.sales(),
            Vec::from_iter(orders.iter().map(|(code, lines)| format!("{code}|{lines}")))
        );
        self.trial.assert_nothing_is_quarantined("orders");
        writes.len()
    }

    fn add_lines(&self, sale: usize, lines: &[(u32, &str)]) {
        for (quantity, sku) in lines {
            self.trial.sql(&format!(
                "INSERT OR IGNORE INTO sale (id) VALUES ({sale});
                 INSERT INTO sale_line (sale_id, item_id, quantity) SELECT {sale}, id, {quantity} FROM item WHERE sku = '{sku}'"
            ));
        }
    }
}

#[test]
fn orders_and_their_lines_are_created_edited_and_deleted_on_both_sides() {
    let Some(shop) = Vendure::start() else { return };
    let trial = &shop.trial;
    shop.change("createDraftOrder");
    shop.change("addItemToDraftOrder(orderId: 1, input: {productVariantId: 1, quantity: 2})");
    shop.change("addItemToDraftOrder(orderId: 1, input: {productVariantId: 3, quantity: 1})");
    assert_eq!(shop.sync_to(&["1 pot, 2 tea"]), 0);
    shop.add_lines(20, &[(4, "cup"), (1, "pot")]);
    assert_eq!(shop.sync_to(&["1 pot, 2 tea", "4 cup, 1 pot"]), 3);

    // Each side edits another line of one order, and only the line that differs is written.
    shop.change("adjustDraftOrderLine(orderId: 1, input: {orderLineId: 1, quantity: 5})");
    trial.sql("UPDATE sale_line SET quantity = 2 WHERE sale_id = 1 AND item_id = 70");
    assert_eq!(shop.sync_to(&["2 pot, 5 tea", "4 cup, 1 pot"]), 1);

    // This leaves the order's time of change as it was.
    shop.change("removeDraftOrderLine(orderId: 2, orderLineId: 3)");
    trial.sql("DELETE FROM sale_line WHERE sale_id = 1");
    assert_eq!(shop.sync_to(&["", "1 pot"]), 2);

    // The shop takes no more than 999 of anything.
    shop.add_lines(1, &[(2000, "cup"), (3, "tea")]);
    shop.add_lines(20, &[(1, "tea")]);
    for _ in 0..2 {
        assert_says(&trial.run("sync").1, &["for `lines`", "maximum of 999"]);
        assert_eq!(
            Vec::from_iter(shop.orders().into_iter().map(|(_, lines)| lines)),
            ["3 tea", "1 pot, 1 tea"]
        );
        assert!(shop.sales().iter().any(|sale| sale.ends_with("|2000 cup, 3 tea")));
    }
    trial.sql("UPDATE sale_line SET quantity = 20 WHERE quantity = 2000");
    assert_eq!(shop.sync_to(&["20 cup, 3 tea", "1 pot, 1 tea"]), 1);

    shop.add_lines(21, &[(9, "tea")]);
    trial.sql("DELETE FROM sale_line WHERE sale_id = 20; DELETE FROM sale WHERE id = 20");
    shop.change("deleteDraftOrder(orderId: 1)");
    assert!(trial.run("sync --force").0);
    shop.sync_to(&["9 tea"]);

    // An order that is no draft is read only while its change is recent.
    shop.change("createDraftOrder");
    shop.change("transitionOrderToState(id: 4, state: \"Cancelled\")");
    shop.sync_to(&["9 tea", ""]);
    assert_eq!(trial.rows("SELECT state FROM sale ORDER BY id"), ["Draft", "Cancelled"]);
    thread::sleep(Duration::from_secs(6));
    shop.change("addItemToDraftOrder(orderId: 3, input: {productVariantId: 1, quantity: 1})");
    shop.sync_to(&["10 tea", ""]);
    assert_eq!(trial.rows_read("vendure-orders"), 1);
}

#[test]
fn a_kill_at_any_write_doubles_no_line_and_loses_none() {
    let Some(shop) = Vendure::start() else { return };
    let trial = &shop.trial;
    // This sale stays, since a table that is suddenly empty is not believed.
    trial.sync();
    shop.add_lines(9, &[(7, "pot")]);
    trial.sync();
    for (sale, (at, kill)) in
        (1..).zip([(1, Kill::BeforeWrite), (1, Kill::AfterWrite), (2, Kill::AfterWrite)])
    {
        // Vendure adds a repeated line to the first, so a repeat would show as a doubled quantity.
        shop.add_lines(sale, &[(2, "tea"), (3, "cup")]);
        trial.sync_until_killed(at, kill);
        shop.sync_to(&["7 pot", "3 cup, 2 tea"]);
        trial.sql(
            "DELETE FROM sale_line WHERE quantity = 2; UPDATE sale_line SET quantity = 4 WHERE quantity = 3",
        );
        shop.add_lines(sale, &[(1, "pot")]);
        trial.sync_until_killed(at, kill);
        shop.sync_to(&["7 pot", "4 cup, 1 pot"]);
        trial.sql("DELETE FROM sale_line WHERE sale_id < 9; DELETE FROM sale WHERE id < 9");
        trial.sync_until_killed(0, kill);
        shop.sync_to(&["7 pot"]);
    }

    // A new draft has nothing by which it could be recognised. If none was made, a read shows that.
    shop.add_lines(10, &[(1, "tea")]);
    trial.sync_until_killed(0, Kill::BeforeWrite);
    shop.sync_to(&["7 pot", "1 tea"]);

    // If one was, only a person can say that it is the flow's.
    shop.add_lines(11, &[(1, "cup")]);
    trial.sync_until_killed(0, Kill::AfterWrite);
    assert_says(&trial.run("sync").1, &["in doubt"]);
    assert_eq!((shop.orders().len(), shop.sales().len()), (3, 3));
    let record = trial.project.json("flows items vendure-orders")["items"][0]["key"].take();
    trial.project.run(&format!("flows settle vendure-orders {} --id 6", record.as_str().unwrap()));
    shop.sync_to(&["7 pot", "1 tea", "1 cup"]);
}
