//! Query and Scan: one page of a table or an index.
//!
//! The two differ only in which keys they cover. Items go from the store's pages
//! into the reply as the engine meets them.

use std::collections::BTreeSet;

use sparsedb_engine::{Error as Cause, Index, IndexProjection, Read, Span, Table};
use sparsedb_lang::{Condition, Path, Projection};
use sparsedb_model::{Item, ItemRef, KeySchema, Scope, Segment, StoredItem};

use super::clauses::{Clause, Clauses};
use super::key_use;
use super::returns::write_item;
use crate::answer::{Answer, Writer};
use crate::call::Call;
use crate::capacity::CapacityForm;
use crate::error::{Error, Result};
use crate::request::{Decoder, Json, given_table};

/// What both operations ask, once checked as far as can be without the table.
struct Asked<'a> {
    request: Json<'a>,
    start_after: Option<Item>,
    clauses: Clauses,
}

pub(super) async fn query(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let accepted = [Clause::Projection, Clause::QueryFilter, Clause::Key];
    let mut asked = Asked::read(request, &accepted)?;
    let terms = asked.clauses.key.take().ok_or_else(|| {
        Error::validation(
            "Either the KeyConditions or KeyConditionExpression parameter must be specified in \
             the request.",
        )
    })?;
    let table = call.table(given_table(request)).await?;
    let index = index(request, &table)?;
    let schema = index.map_or(table.key(), Index::key);
    let span = Span::Query(terms.bind(schema)?);
    if let Some(filter) = &asked.clauses.condition {
        check_query_filter(request, filter, schema, index)?;
    }
    let backwards = request.get("ScanIndexForward").flag() == Some(false);
    asked.answer(call, Read { backwards, ..Read::new(&table, index, span) }).await
}

pub(super) async fn scan(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let segment = segment(request)?;
    let asked = Asked::read(request, &[Clause::Projection, Clause::ScanFilter])?;
    let table = call.table(given_table(request)).await?;
    asked.answer(call, Read::new(&table, index(request, &table)?, Span::Scan(segment))).await
}

impl<'a> Asked<'a> {
    fn read(request: Json<'a>, accepted: &[Clause]) -> Result<Self> {
        check_select(request).map_err(Error::counted)?;
        let mut values = Decoder::operands();
        let clauses = Clauses::read(request, accepted, &mut values)?;
        let start_after = request.get("ExclusiveStartKey").present().map(|key| values.item(key));
        Ok(Self { request, start_after: start_after.transpose()?, clauses })
    }

    async fn answer(self, call: &Call<'_>, read: Read<'_>) -> Result<Answer> {
        let Self { request, start_after, clauses } = self;
        let (select, projection) = (request.get("Select").text(), clauses.projection.as_ref());
        let filtered = clauses.condition.iter().flat_map(Condition::paths);
        key_use::check_paths(read.table, projection.iter().flat_map(|it| &it.0).chain(filtered))?;
        let read = Read {
            start_after,
            limit: request.get("Limit").integer().map(|limit| limit as usize),
            filter: clauses.condition.as_ref(),
            consistent: request.get("ConsistentRead").is_true(),
            whole_items: read
                .index
                .map_or(Ok(false), |index| fetches(index, select, projection))?,
            ..read
        };

        let mut out = Writer::with_capacity(4096);
        out.raw().push(b'{');
        let page = if select == Some("COUNT") {
            call.engine().read(&read, &mut |_| {}).await
        } else {
            out.member("Items").raw().push(b'[');
            let mut sink = |item: ItemRef<'_>| write_item(&mut out, item, projection);
            let page = call.engine().read(&read, &mut sink).await;
            out.close(b']');
            page
        };
        let page = page.map_err(|cause| refusal(cause, &read.span))?;
        let counted = (select == Some("COUNT")).then(Vec::new);
        call.billed_page(&read, projection.map(|paths| paths.0.clone()).or(counted), &page);
        out.member("Count").json(&page.returned);
        out.member("ScannedCount").json(&page.scanned);
        if let Some(key) = &page.last_key {
            out.member("LastEvaluatedKey").item(StoredItem::new(key).view());
        }
        CapacityForm::of(request).write(&mut out, given_table(request), &page.bill);
        out.close(b'}');
        Ok(Answer(out.into_bytes()))
    }
}

fn check_select(request: Json) -> Result<()> {
    let Some(select) = request.get("Select").text() else { return Ok(()) };
    let parameters = ["ProjectionExpression", "AttributesToGet"];
    let listed = parameters.into_iter().find(|name| request.get(name).is_present());
    let message = match (select, listed) {
        ("SPECIFIC_ATTRIBUTES", Some(_)) => return Ok(()),
        ("SPECIFIC_ATTRIBUTES", None) => format!(
            "Must specify the AttributesToGet or ProjectionExpression when choosing to get {select}"
        ),
        ("COUNT", Some(name)) => {
            format!("Cannot specify the {name} when choosing to get only the Count")
        }
        (_, Some(name)) => format!("Cannot specify the {name} when choosing to get {select}"),
        ("ALL_PROJECTED_ATTRIBUTES", None) if !request.get("IndexName").is_present() => {
            format!("{select} can be used only when Querying using an IndexName")
        }
        (_, None) => return Ok(()),
    };
    Err(Error::validation(message))
}

fn segment(request: Json) -> Result<Segment> {
    let number = |name| request.get(name).integer().map(|number| number as u32);
    let message = match (number("Segment"), number("TotalSegments")) {
        (None, None) => return Ok(Segment::WHOLE),
        (Some(index), Some(total)) if index < total => return Ok(Segment { index, total }),
        (Some(_), Some(_)) => {
            "The Segment parameter is zero-based and must be less than parameter TotalSegments"
        }
        (Some(_), None) => {
            "The TotalSegments parameter is required but was not present in the request when \
             Segment parameter is present"
        }
        (None, Some(_)) => {
            "The Segment parameter is required but was not present in the request when \
             parameter TotalSegments is present"
        }
    };
    Err(Error::validation(message))
}

fn index<'t>(request: Json, table: &'t Table) -> Result<Option<&'t Index>> {
    let Some(name) = request.get("IndexName").text() else { return Ok(None) };
    let missing =
        || Error::validation(format!("The table does not have the specified index: {name}"));
    let index = table.index(name).ok_or_else(missing)?;
    let definition = index.definition();
    // Every index is written in its item's commit. A plain GSI still refuses, as on DynamoDB.
    let plain_gsi = definition.scope == Scope::Global && definition.filter.is_none();
    if plain_gsi && request.get("ConsistentRead").is_true() {
        return Err(Error::validation(
            "Consistent reads are not supported on global secondary indexes",
        ));
    }
    Ok(Some(index))
}

/// Whether the read needs attributes that the index lacks. Only a local index can fetch them.
fn fetches(index: &Index, select: Option<&str>, projection: Option<&Projection>) -> Result<bool> {
    let (definition, name) = (index.definition(), index.name());
    let whole = select == Some("ALL_ATTRIBUTES") && definition.projection != IndexProjection::All;
    let lacking = unprojected(index, projection.iter().flat_map(|projection| &projection.0));
    match (definition.scope, lacking) {
        (Scope::Local, lacking) => Ok(whole || lacking.is_some()),
        (Scope::Global, Some(lacking)) => Err(Error::invalid(format_args!(
            "Global secondary index {name} does not project {lacking}"
        ))),
        (Scope::Global, None) if whole => Err(Error::invalid(format_args!(
            "Select type ALL_ATTRIBUTES is not supported for global secondary index {name} \
             because its projection type is not ALL"
        ))),
        (Scope::Global, None) => Ok(false),
    }
}

/// The attributes that these paths need and the index lacks, as `[a, b]`.
fn unprojected<'p>(index: &Index, paths: impl IntoIterator<Item = &'p Path>) -> Option<String> {
    let names = paths.into_iter().map(|path| path.attribute.as_str());
    let lacking: BTreeSet<_> = names.filter(|name| !index.projects(name)).collect();
    (!lacking.is_empty()).then(|| format!("[{}]", Vec::from_iter(lacking).join(", ")))
}

/// A Scan's filter may name anything. A Query's may not name its keys, or what its index lacks.
fn check_query_filter(
    request: Json,
    filter: &Condition,
    schema: &KeySchema,
    index: Option<&Index>,
) -> Result<()> {
    let paths = filter.paths();
    if let Some(key) = paths.iter().find(|path| schema.has(&path.attribute)) {
        let is_legacy = request.get("QueryFilter").is_present();
        let parameter = if is_legacy { "QueryFilter" } else { "Filter Expression" };
        return Err(Error::validation(format!(
            "{parameter} can only contain non-primary key attributes: Primary key attribute: {}",
            key.attribute
        )));
    }
    match index.and_then(|index| Some((index.name(), unprojected(index, paths)?))) {
        Some((name, lacking)) => Err(Error::invalid(format_args!(
            "Secondary index {name} does not project one or more filter attributes: {lacking}"
        ))),
        None => Ok(()),
    }
}

fn refusal(cause: Cause, span: &Span) -> Error {
    match (cause, span) {
        (Cause::StartKeyElsewhere, Span::Scan(Segment { index, total })) => {
            Error::validation(format!(
                "The provided starting key is invalid: Invalid ExclusiveStartKey. Please use \
                 ExclusiveStartKey with correct Segment. TotalSegments: {total} Segment: {index}"
            ))
        }
        (cause, _) => cause.into(),
    }
}
