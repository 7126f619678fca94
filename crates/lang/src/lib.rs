//! Conditions, updates and projections, with no I/O.
//!
//! Expressions, legacy parameters, PartiQL and index filters all lower to the same trees, with
//! their placeholders already bound. So there is one evaluator for each.

mod condition;
mod path;
mod projection;
mod update;

pub use condition::{Comparator, Condition, Operand};
pub use path::{Path, Step};
pub use projection::Projection;
pub use update::{Source, Update, UpdateAction, UpdateError};
