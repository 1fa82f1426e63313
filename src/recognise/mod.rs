//! The recognise stage.
