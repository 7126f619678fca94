//! Expressions and PartiQL: parse, bind, evaluate.
