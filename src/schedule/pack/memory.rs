//! Room for weights in buffers that each fit one binding.

use itertools::Itertools;
use oneplan_layers::Model;
use oneplan_layers::tensor::{Place, Stored};
use oneplan_layers::weight::Weight;

use crate::schedule::options::BINDING_BYTES;

/// Regions start on a cache line.
const ALIGNMENT: usize = 256;
/// Uploading this many unwanted bytes is cheaper than a second upload.
const SMALL_GAP: usize = 1 << 16;

#[derive(Debug, Default)]
pub struct Pages {
    pub sizes: Vec<usize>,
}

/// Bytes that start in one page, and go on in the next ones only if no page could hold them.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub page: usize,
    pub offset: usize,
    pub size: usize,
}

impl Region {
    pub fn pages(self) -> std::ops::Range<usize> {
        self.page..self.page + (self.offset + self.size).div_ceil(BINDING_BYTES)
    }

    fn part(self, start: usize, size: usize) -> Self {
        let offset = self.offset + start;
        Self { page: self.page + offset / BINDING_BYTES, offset: offset % BINDING_BYTES, size }
    }
}

impl Pages {
    pub fn allocate(&mut self, size: usize) -> Region {
        let room = size.next_multiple_of(ALIGNMENT);
        let next = self.sizes.len();
        if let Some(used) = self.sizes.last_mut().filter(|used| **used + room <= BINDING_BYTES) {
            *used += room;
            return Region { page: next - 1, offset: *used - room, size };
        }
        let starts = (0..room).step_by(BINDING_BYTES);
        self.sizes.extend(starts.map(|start| (room - start).min(BINDING_BYTES)));
        Region { page: next, offset: 0, size }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UploadSource {
    /// One of the model's files.
    File(usize),
    SideFile,
}

/// A byte range of a file that goes into one staging page.
#[derive(Debug)]
pub struct Upload {
    pub source: UploadSource,
    pub from: usize,
    pub to: Region,
}

/// The model's bytes on the GPU, as its files have them.
pub struct Staging {
    pub pages: Pages,
    pub uploads: Vec<Upload>,
    pub side_file: Vec<u8>,
    /// The byte ranges of the model's files that hold weights.
    runs: Vec<(Place, Region)>,
    pub aside: Vec<Aside>,
}

/// A tensor in the side file.
#[derive(Debug)]
pub struct Aside {
    pub bytes: bytes::Bytes,
    pub offset: usize,
    staged: Region,
}

impl Staging {
    pub fn new(model: &Model) -> Self {
        let weights = model.layers.iter().flat_map(|layer| layer.kind.weights());
        let ranges = weights.flat_map(Weight::stored).filter_map(|stored| {
            stored.place.map(|place| (place.file, place.offset, place.offset + stored.bytes.len()))
        });
        let runs = ranges.sorted().coalesce(|run @ (file, start, end), next| {
            let is_near = file == next.0 && next.1 <= end + SMALL_GAP;
            match is_near && next.2 <= end.max(start + BINDING_BYTES) {
                true => Ok((file, start, end.max(next.2))),
                false => Err((run, next)),
            }
        });
        let (pages, uploads, side_file, aside) = Default::default();
        let mut staging = Self { pages, uploads, side_file, runs: Vec::new(), aside };
        for (file, offset, end) in runs {
            let region = staging.upload(UploadSource::File(file), offset, end - offset);
            staging.runs.push((Place { file, offset }, region));
        }
        staging
    }

    /// Where a tensor's bytes are staged. Those that no file holds go into the side file.
    pub fn find(&mut self, stored: &Stored) -> Region {
        let size = stored.bytes.len();
        let in_run = |(start, run): &(Place, Region)| {
            let place = stored.place.filter(|place| place.file == start.file)?;
            let skipped = place.offset.checked_sub(start.offset)?;
            (skipped + size <= run.size).then(|| run.part(skipped, size))
        };
        let aside = || self.aside.iter().find(|it| it.bytes == stored.bytes).map(|it| it.staged);
        if let Some(region) = self.runs.iter().find_map(in_run).or_else(aside) {
            return region;
        }
        let from = self.side_file.len().next_multiple_of(ALIGNMENT);
        self.side_file.resize(from, 0);
        self.side_file.extend_from_slice(&stored.bytes);
        let region = self.upload(UploadSource::SideFile, from, size);
        self.aside.push(Aside { bytes: stored.bytes.clone(), offset: from, staged: region });
        region
    }

    fn upload(&mut self, source: UploadSource, from: usize, size: usize) -> Region {
        let region = self.pages.allocate(size);
        for start in (0..size).step_by(BINDING_BYTES) {
            let (from, to) = (from + start, region.part(start, (size - start).min(BINDING_BYTES)));
            match self.uploads.last_mut() {
                Some(last)
                    if (last.source, last.to.page) == (source, to.page)
                        && last.from + to.offset == from + last.to.offset =>
                {
                    last.to.size = to.offset + to.size - last.to.offset;
                }
                _ => self.uploads.push(Upload { source, from, to }),
            }
        }
        region
    }
}
