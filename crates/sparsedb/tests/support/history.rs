//! Recording what concurrent clients saw of a few items, and checking that it is linearizable:
//! that the operations could have happened one at a time, each between its request and its reply.
//!
//! Every operation reports the value that it found, and no value is written twice, so a wrong
//! order is seen at once and the search stays small.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Endpoint;

const KEYS: u8 = 4;

/// An item's value, or `None` if there is no item.
pub type State = Option<u64>;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Get,
    Put(u64),
    Delete,
    /// Writes the second value if the item holds the first.
    Swap(State, u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub key: u8,
    pub call: Call,
    pub sent: Instant,
    /// When the reply came, and what it said the item held. Without one, the call may have taken
    /// effect at any later time, or never.
    pub reply: Option<(Instant, State)>,
}

impl Call {
    fn apply(self, state: State) -> State {
        match self {
            Self::Put(value) => Some(value),
            Self::Delete => None,
            Self::Swap(expected, value) if expected == state => Some(value),
            Self::Get | Self::Swap(..) => state,
        }
    }

    fn request(self, table: &str, key: u8) -> (&'static str, Value) {
        let (id, number) =
            (json!({ "S": key.to_string() }), |n: u64| json!({ "N": n.to_string() }));
        let mut request =
            json!({ "TableName": table, "Key": { "id": id }, "ReturnValues": "ALL_OLD" });
        match self {
            Self::Get => (
                "GetItem",
                json!({ "TableName": table, "Key": { "id": id }, "ConsistentRead": true }),
            ),
            Self::Put(value) => {
                let item = json!({ "id": id, "v": number(value) });
                ("PutItem", json!({ "TableName": table, "Item": item, "ReturnValues": "ALL_OLD" }))
            }
            Self::Delete => ("DeleteItem", request),
            Self::Swap(expected, value) => {
                request["UpdateExpression"] = "SET v = :new".into();
                request["ExpressionAttributeValues"] = json!({ ":new": number(value) });
                request["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD".into();
                request["ConditionExpression"] = "attribute_not_exists(v)".into();
                if let Some(expected) = expected {
                    request["ConditionExpression"] = "v = :old".into();
                    request["ExpressionAttributeValues"][":old"] = number(expected);
                }
                ("UpdateItem", request)
            }
        }
    }

    /// What the item held, if the server said.
    async fn send(self, endpoint: &Endpoint, table: &str, key: u8) -> Option<State> {
        let (operation, request) = self.request(table, key);
        let response =
            endpoint.try_send(Endpoint::post(operation), request.to_string()).await.ok()?;
        let body = match response.outcome() {
            Ok(body) => body,
            Err(failure) if failure.kind == "ConditionalCheckFailedException" => failure.body,
            Err(_) if response.status >= 500 => return None,
            Err(failure) => panic!("{operation} was refused: {}", failure.body),
        };
        let item = body.get("Item").or(body.get("Attributes"));
        Some(item.map(|item| item["v"]["N"].as_str().unwrap().parse().unwrap()))
    }
}

/// Makes random calls on a table keyed by the string `id`, for as long as `go_on` says, given how
/// many have been made. Each client of one history needs its own number.
pub async fn record(
    endpoint: Endpoint,
    table: &str,
    client: u32,
    go_on: impl Fn(usize) -> bool,
) -> Vec<Operation> {
    let mut rng = fastrand::Rng::with_seed(client.into());
    let (mut history, mut seen, mut answered) = (Vec::new(), [None; KEYS as usize], true);
    while go_on(history.len()) {
        let (key, value) = (rng.u8(..KEYS), u64::from(client) << 32 | history.len() as u64);
        // While the server is away only reads are sent, to keep the calls in doubt few.
        let call = match if answered { rng.u8(..10) } else { 0 } {
            0..3 => Call::Get,
            3..5 => Call::Put(value),
            5 => Call::Delete,
            _ => Call::Swap(seen[usize::from(key)], value),
        };
        let sent = Instant::now();
        let found = call.send(&endpoint, table, key).await;
        history.push(Operation {
            key,
            call,
            sent,
            reply: found.map(|found| (Instant::now(), found)),
        });
        answered = found.is_some();
        match found {
            Some(found) => seen[usize::from(key)] = call.apply(found),
            None => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
    history
}

/// Whether a history that began with no items is linearizable. Items can be judged one by one.
pub fn is_linearizable(history: &[Operation]) -> bool {
    let seen: HashSet<_> = history.iter().filter_map(|op| Some(op.reply?.1)).collect();
    // A call in doubt whose value nobody saw can be taken never to have happened.
    let matters = |op: &Operation| match (op.reply, op.call) {
        (Some(_), _) | (None, Call::Delete) => true,
        (None, Call::Put(value) | Call::Swap(_, value)) => seen.contains(&Some(value)),
        (None, Call::Get) => false,
    };
    (0..KEYS).all(|key| {
        let mut operations: Vec<_> =
            history.iter().filter(|op| op.key == key && matters(op)).collect();
        operations.sort_by_key(|op| op.sent);
        has_order(&operations)
    })
}

/// Wing and Gong's search. A position is the item's state, the operations admitted so far (a
/// prefix, by the time they were sent), and those of them that have not yet taken effect.
fn has_order(operations: &[&Operation]) -> bool {
    let mut stack: Vec<(State, usize, Vec<usize>)> = vec![(None, 0, Vec::new())];
    let mut tried = HashSet::new();
    while let Some((state, mut admitted, mut waiting)) = stack.pop() {
        let first_reply =
            |waiting: &[usize]| waiting.iter().filter_map(|&i| Some(operations[i].reply?.0)).min();
        while operations
            .get(admitted)
            .is_some_and(|op| first_reply(&waiting).is_none_or(|at| op.sent <= at))
        {
            waiting.push(admitted);
            admitted += 1;
        }
        if first_reply(&waiting).is_none() {
            return true;
        }
        if !tried.insert((state, admitted, waiting.clone())) {
            continue;
        }
        // Calls in doubt go on the stack first, so they are tried last.
        let mut choices = waiting.clone();
        choices.sort_by_key(|&i| operations[i].reply.is_some());
        for next in choices {
            if operations[next].reply.is_none_or(|(_, found)| found == state) {
                let rest = waiting.iter().copied().filter(|&i| i != next).collect();
                stack.push((operations[next].call.apply(state), admitted, rest));
            }
        }
    }
    false
}
