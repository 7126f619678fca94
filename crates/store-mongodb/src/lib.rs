//! The store on a MongoDB cluster.
