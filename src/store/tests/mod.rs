//! Tests that need the store's insides: forced collisions, and faults at chosen points.

mod model;
