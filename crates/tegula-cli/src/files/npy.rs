//! NumPy's `.npy`: a magic string, a version, a Python dictionary, then the elements.

use tegula::DType;

use super::python_literal::{self, Literal};
use crate::array::{Array, ByteOrder, Layout, Order};
use crate::bytes::Bytes;
use crate::error::{Error, Result, error};
use crate::terminal;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The elements start at a multiple of this in files that we write.
const ALIGNMENT: usize = 64;

/// NumPy's type codes. It has none for bf16, which `ml_dtypes` saves as two opaque bytes.
const TYPE_CODES: &[(DType, &str)] = &[
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::BF16, "V2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::F8E4M3, "V1"),
    (DType::F8E5M2, "V1"),
];

/// `ml_dtypes` saves each of these as a byte, and the header does not say which it is.
pub(super) const OPAQUE_BYTES: &[DType] =
    &[DType::F8E4M3, DType::F8E5M2, DType::F4E2M1, DType::U4, DType::E8M0];

/// The other codes that mean the same on every platform.
const TYPE_LETTERS: &[(DType, &str)] = &[
    (DType::Bool, "?"),
    (DType::I8, "b"),
    (DType::I16, "h"),
    (DType::I32, "i"),
    (DType::I64, "q"),
    (DType::U8, "B"),
    (DType::U16, "H"),
    (DType::U32, "I"),
    (DType::U64, "Q"),
    (DType::F8E5M2, "f1"),
    (DType::F16, "e"),
    (DType::F32, "f"),
    (DType::F64, "d"),
];

/// `stated` is the type that the user says the file holds.
pub(super) fn read(contents: &Bytes, stated: Option<DType>) -> Result<Array> {
    let (header, data_start) = split_header(contents)?;
    let (layout, byte_order) = parse_header(&String::from_utf8_lossy(header), stated)?;
    if layout.dtype.bits() == 4 {
        let bytes = read_elements(contents, data_start, Layout { dtype: DType::U8, ..layout }, byte_order)?;
        return Array::packed(layout.dtype, &bytes);
    }
    read_elements(contents, data_start, layout, byte_order)
}

fn read_elements(
    contents: &Bytes,
    data_start: usize,
    layout: Layout,
    byte_order: ByteOrder,
) -> Result<Array> {
    let needed = layout.byte_count()?;
    let present = contents.len() - data_start;
    let data = contents.part(data_start, needed).ok_or_else(|| {
        error!("the file is cut short: {layout} takes {needed} bytes, but only {present} follow the header")
    })?;
    match &contents[data_start + needed..] {
        [] => {}
        more if more.starts_with(MAGIC) => {
            terminal::remark(format_args!(
                "warning: more arrays follow {layout} in its file; using the first"
            ));
        }
        _ => {
            return Err(error!(
                "the header does not match the data: {layout} takes {needed} bytes, but {present} follow it"
            ));
        }
    }
    Array::new(layout, data, byte_order)
}

/// The header's text, and where it ends.
fn split_header(contents: &[u8]) -> Result<(&[u8], usize)> {
    let cut = || error!("the file is cut short: it ends inside its header, after {} bytes", contents.len());
    let rest = contents.strip_prefix(MAGIC).ok_or_else(|| error!("this is not an .npy array"))?;
    let (&[major, minor], rest) = rest.split_first_chunk().ok_or_else(cut)?;
    let length_bytes = match major {
        1 => 2,
        2 | 3 => 4,
        _ => return Err(error!("the .npy version is {major}.{minor}, and only 1, 2 and 3 are known")),
    };
    let (length, rest) = rest.split_at_checked(length_bytes).ok_or_else(cut)?;
    let length = length.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte));
    let (header, data) = rest.split_at_checked(length).ok_or_else(cut)?;
    Ok((header, contents.len() - data.len()))
}

fn parse_header(header: &str, stated: Option<DType>) -> Result<(Layout, ByteOrder)> {
    let corrupt = |cause: &str| {
        let start: String = header.trim().chars().take(120).filter(|letter| !letter.is_control()).collect();
        error!("the header is corrupt: {cause}").note(format_args!("it reads: {start}"))
    };
    let Some(Literal::Dictionary(entries)) = python_literal::parse(header) else {
        return Err(corrupt("it is not a Python dictionary"));
    };
    let entry = |name| {
        let found = entries.iter().rfind(|(key, _)| *key == Literal::Text(name));
        found.map(|(_, value)| value).ok_or_else(|| corrupt(&format!("it has no `{name}`")))
    };

    let (dtype, byte_order) = match entry("descr")? {
        Literal::Text(description) => parse_type(description, stated)?,
        Literal::Sequence(_) => {
            return Err(
                error!("it holds a structured array").help("save one field of it, as `array[\"name\"]`")
            );
        }
        _ => return Err(corrupt("`descr` is not a type")),
    };
    let order = match entry("fortran_order")? {
        Literal::Word("False") => Order::RowMajor,
        Literal::Word("True") => Order::ColumnMajor,
        _ => return Err(corrupt("`fortran_order` is neither True nor False")),
    };
    let shape = parse_shape(entry("shape")?).ok_or_else(|| corrupt("`shape` is not a tuple of sizes"))?;
    Ok((Layout { dtype, shape, order }, byte_order))
}

fn parse_shape(shape: &Literal) -> Option<Vec<usize>> {
    let Literal::Sequence(extents) = shape else { return None };
    let parse_extent = |extent: &Literal| match extent {
        Literal::Word(digits) => digits.trim_end_matches(['L', 'l']).parse().ok(),
        _ => None,
    };
    extents.iter().map(parse_extent).collect()
}

fn parse_type(description: &str, stated: Option<DType>) -> Result<(DType, ByteOrder)> {
    let (mark, code) = description.split_at(usize::from(description.starts_with(['<', '>', '|', '='])));
    let byte_order = match mark {
        "<" => ByteOrder::Little,
        ">" => ByteOrder::Big,
        _ => ByteOrder::NATIVE,
    };
    let coded = TYPE_CODES.iter().chain(TYPE_LETTERS).find(|&&(_, known)| known == code);
    let dtype = match coded {
        // NumPy's own opaque type has no byte order, so only a marked one is surely from `ml_dtypes`.
        Some((DType::BF16, _)) if !matches!(mark, "<" | ">") && stated != Some(DType::BF16) => {
            return Err(error!("it holds opaque 2-byte elements (`{description}`)")
                .help("if they are bf16, add `:bf16` to the argument"));
        }
        Some((_, "V1")) => stated.filter(|dtype| OPAQUE_BYTES.contains(dtype)).ok_or_else(|| {
            error!("it holds opaque bytes (`{description}`)")
                .help("add their type to the argument: `:f8e4m3`, `:f8e5m2`, `:f4e2m1`, `:u4` or `:e8m0`")
        })?,
        Some(&(dtype, _)) => dtype,
        // NumPy also takes a type's whole name. Its short ones count bytes, so `f16` is not ours.
        None => super::parse_dtype(code)
            .filter(|_| ["bool", "int", "uint", "float", "bfloat"].iter().any(|kind| code.starts_with(kind)))
            .ok_or_else(|| unsupported_type(description, code))?,
    };
    Ok((dtype, byte_order))
}

fn unsupported_type(description: &str, code: &str) -> Error {
    let what = match code.as_bytes() {
        [b'O', ..] => "pickled Python objects",
        [b'c' | b'F' | b'D', ..] => "complex numbers",
        [b'S' | b'U' | b'a', ..] => "strings",
        [b'M' | b'm', ..] => "dates or durations",
        b"f12" | b"f16" => "extended-precision floats",
        _ => "elements of an unknown type",
    };
    error!("it holds {what} (`{}`), which no kernel takes", description.escape_debug())
        .help("save it as booleans, integers or floats of 16 to 64 bits, as with `array.astype(\"float32\")`")
}

/// Everything that comes before the elements, which follow row by row in this machine's byte order.
pub(super) fn header(layout: &Layout) -> Result<Vec<u8>> {
    let (_, code) = TYPE_CODES
        .iter()
        .find(|&&(dtype, _)| dtype == layout.dtype)
        .ok_or_else(|| error!("NumPy's formats cannot hold {}", layout.dtype))?;
    let mark = match ByteOrder::NATIVE {
        _ if layout.dtype.bits() == 8 => '|',
        ByteOrder::Little => '<',
        ByteOrder::Big => '>',
    };
    let shape = match layout.shape.as_slice() {
        [length] => format!("{length},"),
        extents => extents.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
    };
    let text = format!("{{'descr': '{mark}{code}', 'fortran_order': False, 'shape': ({shape}), }}");

    let preamble = MAGIC.len() + 4;
    let length = (preamble + text.len() + 1).next_multiple_of(ALIGNMENT) - preamble;
    let length_field = u16::try_from(length).map_err(|_| error!("there are too many dimensions"))?;
    let padded = format!("{text:width$}\n", width = length - 1);
    Ok([MAGIC, &[1, 0], &length_field.to_le_bytes(), padded.as_bytes()].concat())
}
