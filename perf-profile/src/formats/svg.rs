//! What the pictures have in common.

use quick_xml::Writer;
use quick_xml::events::{BytesCData, BytesDecl, BytesText, Event};
use std::io::{self, Write};

/// A picture stays below this, with room for its script.
pub(super) const MOST_BYTES: usize = 4_900_000;

/// One that fills the width of its window, with a white ground.
pub(super) fn write_picture<W: Write>(
    out: W,
    height: usize,
    (style, script): (&str, &str),
    body: impl FnOnce(&mut Writer<W>) -> io::Result<()>,
) -> io::Result<()> {
    let mut xml = Writer::new(out);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let size = [
        ("xmlns", "http://www.w3.org/2000/svg"),
        // The attribute is for a page that embeds it as an image, and the style for a window.
        ("width", "1000"),
        ("style", "width:100%"),
        ("height", &height.to_string()),
    ];
    xml.create_element("svg")
        .with_attributes(size)
        .write_inner_content(|xml| {
            element(xml, "style", &[], style)?;
            element(
                xml,
                "rect",
                &[("width", "100%"), ("height", "100%"), ("fill", "#fff")],
                "",
            )?;
            body(xml)?;
            xml.create_element("script")
                .write_cdata_content(BytesCData::new(script))
                .map(drop)
        })?;
    xml.get_mut().write_all(b"\n")?;
    xml.get_mut().flush()
}

/// Two lines of text, and a legend of fills and words.
pub(super) fn write_header(
    xml: &mut Writer<impl Write>,
    heading: &str,
    facts: &str,
    legend: &[(String, &str)],
) -> io::Result<()> {
    element(
        xml,
        "text",
        &[("id", "heading"), ("x", "0.5%"), ("y", "22")],
        heading,
    )?;
    element(
        xml,
        "text",
        &[("class", "plain"), ("x", "0.5%"), ("y", "42")],
        facts,
    )?;
    xml.create_element("svg")
        .with_attributes([("x", "0.5%"), ("y", "52")])
        .write_inner_content(|xml| {
            for (index, (fill, word)) in legend.iter().enumerate() {
                let [swatch, text] = [0, 16].map(|indent| (84 * index + indent).to_string());
                element(
                    xml,
                    "rect",
                    &[
                        ("x", &swatch),
                        ("width", "12"),
                        ("height", "12"),
                        ("fill", fill),
                    ],
                    "",
                )?;
                element(
                    xml,
                    "text",
                    &[("class", "plain"), ("x", &text), ("y", "11")],
                    word,
                )?;
            }
            Ok(())
        })?;
    Ok(())
}

pub(super) fn element(
    xml: &mut Writer<impl Write>,
    name: &str,
    attributes: &[(&str, &str)],
    text: &str,
) -> io::Result<()> {
    let element = xml
        .create_element(name)
        .with_attributes(attributes.iter().copied());
    if text.is_empty() {
        element.write_empty()
    } else {
        element.write_text_content(BytesText::new(text))
    }
    .map(drop)
}
