//! Amazon Resource Names. Nothing stores one: it is made for the caller's region, and any region
//! or account in one that comes back leads to the same table.

use crate::call::Call;

/// The account that owns every table.
pub(crate) const ACCOUNT: &str = "123456789012";

/// The parts of `arn:aws:dynamodb:REGION:ACCOUNT:table/NAME`, or of the same with `/KIND/ID`.
pub(crate) struct Arn<'a> {
    pub(crate) account: &'a str,
    pub(crate) table: &'a str,
    /// The kind and id of an index, a stream or a backup.
    pub(crate) child: Option<(&'a str, &'a str)>,
}

impl<'a> Arn<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let parts: Vec<_> = text.splitn(6, ':').collect();
        let ["arn", _, "dynamodb", _, account, resource] = parts[..] else { return None };
        match resource.splitn(4, '/').collect::<Vec<_>>()[..] {
            ["table", table] => Some(Self { account, table, child: None }),
            ["table", table, kind, id] => Some(Self { account, table, child: Some((kind, id)) }),
            _ => None,
        }
    }

    /// The table's name and the child's id, if `text` names a child of this kind.
    pub(crate) fn parse_child(text: &'a str, kind: &str) -> Option<(&'a str, &'a str)> {
        let Self { table, child, .. } = Self::parse(text)?;
        child.filter(|(found, _)| *found == kind).map(|(_, id)| (table, id))
    }
}

impl Call<'_> {
    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{ACCOUNT}:{resource}", self.caller.region)
    }

    pub(crate) fn table_arn(&self, table: &str) -> String {
        self.arn("dynamodb", &format!("table/{table}"))
    }

    pub(crate) fn child_arn(&self, table: &str, kind: &str, id: &str) -> String {
        format!("{}/{kind}/{id}", self.table_arn(table))
    }
}
