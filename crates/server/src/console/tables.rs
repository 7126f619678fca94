//! The first page: each table, with its indexes drawn as their shares of it.

use askama::Template;
use sparsedb_advisor::format::{bytes, count, percent, period};
use sparsedb_engine::{Engine, Index, Result, Table};
use sparsedb_lang::{KeyList, Quoted};
use sparsedb_model::{KeySchema, Scope};

use super::history::{History, Trend};
use super::page::{Fields, Page, link, render, statement_link, width};

const TABLES_A_PAGE: usize = 25;

#[derive(Template)]
#[template(path = "tables.html")]
struct Tables {
    tables: Vec<TableCard>,
    next: Option<String>,
}

struct TableCard {
    name: String,
    key: String,
    items: String,
    bytes: String,
    browse: String,
    create_index: String,
    indexes: Vec<IndexRow>,
}

struct IndexRow {
    name: String,
    kind: &'static str,
    key: String,
    /// Which items it holds, as a condition.
    condition: String,
    items: String,
    bytes: String,
    share: String,
    width: String,
    /// The percentage built, while it is being built.
    progress: Option<u8>,
    trend: Trend,
    trend_label: String,
    browse: String,
}

pub async fn list(engine: &Engine, history: &History, query: &Fields) -> Page {
    let mut all = engine.all_tables().await?;
    all.retain(|table| query.get("from").is_none_or(|from| table.name() >= from));
    let next = all.get(TABLES_A_PAGE).map(|table| link("", &[("from", table.name())]));
    let mut tables = Vec::new();
    for table in all.iter().take(TABLES_A_PAGE) {
        tables.push(card(engine, history, table).await?);
    }
    render(&Tables { tables, next })
}

async fn card(engine: &Engine, history: &History, table: &Table) -> Result<TableCard> {
    let size = engine.table_size(table).await?;
    let mut indexes = Vec::new();
    for index in table.indexes() {
        indexes.push(row(engine, history, table, index, size.items).await?);
    }
    let (name, partition) = (Quoted(table.name()), KeyList(&table.key().partition));
    let example =
        format!("CREATE INDEX \"Open\" ON {name} PARTITION BY ({partition})\nWHERE state = 'open'");
    Ok(TableCard {
        name: table.name().to_owned(),
        key: key(table.key()),
        items: count(size.items as f64),
        bytes: bytes(size.bytes as f64),
        browse: link("/items", &[("table", table.name())]),
        create_index: statement_link(&example),
        indexes,
    })
}

async fn row(
    engine: &Engine,
    history: &History,
    table: &Table,
    index: &Index,
    table_items: u64,
) -> Result<IndexRow> {
    let size = engine.index_size(index).await?;
    let share = size.items as f64 / table_items.max(1) as f64;
    let progress =
        if index.is_building() { Some(engine.build_progress(index).await?) } else { None };
    let definition = index.definition();
    let optional = index.key().attributes().filter(|key| !table.key().has(&key.name));
    let optional: Vec<_> = optional.map(|key| key.name.as_str()).collect();
    let trend = history.trend(table, index, size.items);
    Ok(IndexRow {
        name: index.name().to_owned(),
        kind: match (&definition.filter, definition.scope) {
            (Some(_), _) => "filtered",
            (None, Scope::Global) => "global",
            (None, Scope::Local) => "local",
        },
        key: key(index.key()),
        condition: match &definition.filter {
            Some(filter) => format!("WHERE {filter}"),
            None if optional.is_empty() => "every item".to_owned(),
            None => format!("items that have {}", optional.join(" and ")),
        },
        items: count(size.items as f64),
        bytes: bytes(size.bytes as f64),
        share: percent(share),
        width: width(share),
        progress: progress.map(|share| (share * 100.0) as u8),
        trend_label: trend_label(&trend),
        trend,
        browse: link("/items", &[("table", table.name()), ("index", index.name())]),
    })
}

fn trend_label(trend: &Trend) -> String {
    let (least, most) = (count(trend.least as f64), count(trend.most as f64));
    match period(trend.seconds) {
        _ if trend.seconds == 0.0 => "no history yet".to_owned(),
        period if trend.least == trend.most => format!("steady for {period}"),
        period => format!("{least} to {most} in {period}"),
    }
}

fn key(schema: &KeySchema) -> String {
    let partition = KeyList(&schema.partition);
    match &schema.sort[..] {
        [] => partition.to_string(),
        sort => format!("{partition} → {}", KeyList(sort)),
    }
}
