//! Packs a font as WOFF 1.0, so that it is small on any host.

use std::io::Read;

use flate2::Compression;
use flate2::bufread::ZlibEncoder;
use write_fonts::read::FontRef;

const HEADER_BYTES: usize = 44;
const ENTRY_BYTES: usize = 20;

pub fn compressed(font: &[u8]) -> Vec<u8> {
    let parsed = FontRef::new(font).expect("it has just been built");
    let records = parsed.table_directory().table_records();
    let start = HEADER_BYTES + ENTRY_BYTES * records.len();
    let (mut directory, mut tables) = (Vec::new(), Vec::new());
    for record in records {
        let plain = &font[record.offset() as usize..][..record.length() as usize];
        let mut packed = Vec::new();
        let mut encoder = ZlibEncoder::new(plain, Compression::default());
        encoder.read_to_end(&mut packed).expect("memory can be read");
        let stored = if packed.len() < plain.len() { &packed } else { plain };
        directory.extend(record.tag().to_be_bytes());
        directory.extend(words([start + tables.len(), stored.len(), plain.len()]));
        directory.extend(record.checksum().to_be_bytes());
        tables.extend(stored);
        tables.resize(tables.len().next_multiple_of(4), 0);
    }
    let mut file = [b"wOFF", &font[..4]].concat();
    file.extend(words([start + tables.len(), records.len() << 16, font.len()]));
    file.resize(HEADER_BYTES, 0);
    [file, directory, tables].concat()
}

fn words(numbers: [usize; 3]) -> impl Iterator<Item = u8> {
    numbers.into_iter().flat_map(|number| (number as u32).to_be_bytes())
}
