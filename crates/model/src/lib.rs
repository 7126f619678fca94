//! Values, numbers, items, keys and capacity arithmetic.
