//! The reference stage.
