//! Reads Parquet parts, with the columns that only the names of their folders hold.

use std::path::Path;
use std::sync::Arc;

use bumpalo::Bump;
use mrrun_core::error::Result;
use mrrun_core::value::{Gap, Value, stored};
use mrrun_expr::syntax::{FieldPath, PathSegment};
use mrrun_formats::binary::{BinaryField, RangedFile, Request};
use mrrun_formats::input::ReadSettings;
use mrrun_formats::{folders, parquet};
use mrrun_job::ExportColumn;
use mrrun_storage::listing::InputFile;

use super::{BATCH_BYTES, Cells, PartError};

/// `name` is the part's path inside the output folder.
pub(super) fn read(file: &InputFile, name: &Path, cells: &mut Cells) -> Result<()> {
    let columns = cells.converter.columns;
    let zone = cells.converter.zone;
    let field = |column: &ExportColumn| BinaryField {
        path: FieldPath(vec![PathSegment::Key(column.name.clone())]),
        name: column.name.clone(),
        is_optional: true,
    };
    let fields: Vec<BinaryField> = columns.iter().map(field).collect();
    let in_folder = |column: &ExportColumn| folders::value_in(name, &column.name);
    let in_folders: Vec<_> = columns.iter().map(in_folder).collect();
    let settings = ReadSettings {
        is_verbatim: true,
        max_record: u32::MAX as usize,
        ..ReadSettings::default()
    };
    let request = Request {
        headroom: &settings.headroom,
        fields: &fields,
        settings: &settings,
        zone,
        block_bytes: BATCH_BYTES,
    };
    let format = parquet::job_output(Vec::new()).binary();
    let format = format.expect("Parquet is a binary format");
    let mut opened = format.open(Arc::new(RangedFile::open(file)?), request)?;

    let mut arena = Bump::new();
    while let Some(mut piece) = opened.next_piece()? {
        let mut units = piece.units();
        while units > 0 {
            arena.reset();
            let absent = arena.alloc_slice_fill_copy(fields.len(), Gap::Null);
            let Some(batch) = piece.next_batch(absent, &arena)? else {
                units -= 1;
                continue;
            };
            let as_text = |column| stored::as_text(column, zone, &arena);
            let texts: Vec<_> = batch.columns.iter().map(|it| it.map(as_text)).collect();
            for row in 0..batch.rows {
                for (column, in_folder) in texts.iter().zip(&in_folders) {
                    match (column.map(|column| column.get(row)), in_folder) {
                        (Some(Ok(Value::Text(text))), _) => cells.push(Some(text)),
                        (Some(Err(Gap::Null)), _) => cells.push(None),
                        (Some(_), _) => return Err(PartError::Changed.at(&file.path)),
                        (None, Some(value)) => cells.push(value.as_deref()),
                        (None, None) => return Err(PartError::OtherColumns.at(&file.path)),
                    }
                }
                cells.end_row()?;
            }
        }
    }
    Ok(())
}
