//! DynamoDB's words for the typed causes that lower crates return.

use sparsedb_model::NumberError;

pub(crate) const ITEM_TOO_LARGE: &str = "Item size has exceeded the maximum allowed size";
pub(crate) const NESTING: &str = "Nesting Levels have exceeded supported limits: \
    Attributes in the item have nested levels beyond supported limit";

pub(crate) fn number_problem(cause: NumberError) -> &'static str {
    match cause {
        NumberError::Malformed => "The parameter cannot be converted to a numeric value",
        NumberError::TooPrecise => {
            "Attempting to store more than 38 significant digits in a Number"
        }
        NumberError::Overflow => {
            "Number overflow. Attempting to store a number with magnitude larger than supported range"
        }
        NumberError::Underflow => {
            "Number underflow. Attempting to store a number with magnitude smaller than supported range"
        }
    }
}
