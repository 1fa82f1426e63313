//! What can go wrong while playing a plan.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plan, one of its files or the call is wrong.
    #[error(transparent)]
    Format(#[from] oneplan_format::Error),
    #[error(
        "there is no GPU adapter: {0}\n  \
         remedy: install a GPU driver, or a software one such as Mesa's lavapipe"
    )]
    NoAdapter(String),
    #[error(
        "the plan holds no layers, as none of format 1 does, so only a GPU can play it\n  \
         remedy: run `oneplan compile` on the model again"
    )]
    NoLayers,
    #[error("the device lacks the features or limits that this call needs")]
    Unsupported,
    #[error(
        "this device is too small for the plan, which needs {0}\n  \
         remedy: request that of the adapter, or use another device"
    )]
    Limits(String),
    #[error(
        "the GPU has too little memory for the plan\n  \
         remedy: free some, or shrink the model with `oneplan quantize`"
    )]
    OutOfMemory,
    #[error(
        "this GPU computes wrongly: variant {variant:?} gave {found} for a probe whose answer \
         is {expected}\n  remedy: update the driver, or use another device"
    )]
    Probe { variant: String, expected: f32, found: f32 },
    #[error("the GPU rejected the work: {0}")]
    Rejected(String),
    #[error("the GPU device was lost\n  remedy: load the plan again on a new device")]
    Lost,
}

impl From<oneplan_layers::file::Error> for Error {
    fn from(error: oneplan_layers::file::Error) -> Self {
        oneplan_format::Error::Damaged(error.to_string()).into()
    }
}
