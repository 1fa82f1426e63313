//! The tidy stage.
