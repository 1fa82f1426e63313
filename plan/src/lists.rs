//! Uploads and dispatches as JSON spells them. A plan has hundreds, so they go without field names.

use serde::{Deserialize, Serialize};

use crate::{Count, Dispatch, Upload};

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UploadList(usize, u64, u32, usize, u32);

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DispatchList(
    usize,
    Vec<usize>,
    Vec<u32>,
    Vec<Count>,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<u32>,
);

impl From<UploadList> for Upload {
    fn from(UploadList(file, from, length, buffer, to): UploadList) -> Self {
        Self { file, from, length, buffer, to }
    }
}

impl From<Upload> for UploadList {
    fn from(Upload { file, from, length, buffer, to }: Upload) -> Self {
        Self(file, from, length, buffer, to)
    }
}

impl From<DispatchList> for Dispatch {
    fn from(DispatchList(kernel, buffers, arguments, workgroups, when): DispatchList) -> Self {
        Self { kernel, buffers, arguments, workgroups, when }
    }
}

impl From<Dispatch> for DispatchList {
    fn from(Dispatch { kernel, buffers, arguments, workgroups, when }: Dispatch) -> Self {
        Self(kernel, buffers, arguments, workgroups, when)
    }
}
