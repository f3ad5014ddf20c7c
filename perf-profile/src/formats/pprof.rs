//! pprof's format: a gzipped `profile.proto`.

mod proto;

use super::summary;
use crate::binary::{Binary, Code, FrameKind};
use crate::profile::Profile;
use crate::stacks::Place;
use crate::text::{Numbered, file_name, number, safe};
use crate::view::View;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use std::cmp::Reverse;
use std::io::{self, Write};

/// The samples are the bulk, so they go out this many at a time. Messages in a row merge.
const SAMPLES_AT_ONCE: usize = 4096;

struct Strings(Numbered<String>);

impl Strings {
    fn of(&mut self, text: &str) -> i64 {
        let known = self.0.get_index_of(text);
        known.unwrap_or_else(|| self.0.insert_full(text.into()).0) as i64
    }
}

impl Profile {
    /// Writes it for `go tool pprof`, with a sample type for each of its `views`; the first is the default.
    ///
    /// Samples have the label `thread`, and with [`thread_ids`](crate::Options::thread_ids) `pid` and `tid`.
    pub fn write_pprof(&self, views: &[View<'_>], out: impl Write) -> io::Result<()> {
        let mut out = GzEncoder::new(out, Compression::fast());
        let mut strings = Strings(Numbered::from_iter([String::new()]));
        let mut message = proto::Profile::default();
        for (key, sum) in &self.stacks.sums {
            let weights: Vec<_> = views.iter().map(|view| view.weight(key, *sum)).collect();
            if weights.iter().all(Option::is_none) {
                continue;
            }
            let values = [sum.samples]
                .into_iter()
                .chain(weights.into_iter().map(Option::unwrap_or_default));
            let mut label = |key, text: &str| proto::Label {
                key: strings.of(key),
                text: strings.of(text),
            };
            let mut labels = vec![label("thread", &self.roots[&key.thread])];
            if self.has_thread_ids {
                labels.extend(
                    [("pid", key.thread.pid), ("tid", key.thread.tid)]
                        .map(|(key, id)| label(key, &(id as i32).to_string())),
                );
            }
            let mut location_id = Vec::from_iter(
                self.stacks
                    .places_of(key.leaf)
                    .map(|place| u64::from(place) + 1),
            );
            if self.is_inverted {
                location_id.reverse();
            }
            message.sample.push(proto::Sample {
                location_id,
                value: values
                    .map(|value| value.try_into().unwrap_or(i64::MAX))
                    .collect(),
                label: labels,
            });
            if message.sample.len() == SAMPLES_AT_ONCE {
                out.write_all(&std::mem::take(&mut message).encode_to_vec())?;
            }
        }
        let types = views.iter().map(|view| {
            (
                &*view.name,
                if view.is_time { "nanoseconds" } else { "count" },
            )
        });
        let types = [("samples", "count")].into_iter().chain(types);
        message.sample_type = types
            .map(|(kind, unit)| proto::ValueType {
                kind: strings.of(kind),
                unit: strings.of(unit),
            })
            .collect();
        message.period_type = message.sample_type.get(1).cloned();
        message.period = views
            .first()
            .map_or(0, |view| (view.total() / view.samples().max(1)) as i64);
        message.time_nanos = self.date.as_nanos() as i64;
        message.default_sample_type = views.first().map_or(0, |view| strings.of(&view.name));
        message.duration_nanos = self
            .duration
            .map_or(0, |length| length.as_nanos().try_into().unwrap_or(i64::MAX));
        message.comment.push(strings.of(&summary::of_profile(self)));
        message
            .comment
            .extend(self.warnings.iter().map(|warning| strings.of(warning)));
        self.describe_code(&mut message, &mut strings);
        message.string_table = strings.0.into_iter().collect();
        out.write_all(&message.encode_to_vec())?;
        out.finish()?.flush()
    }

    fn describe_code(&self, message: &mut proto::Profile, strings: &mut Strings) {
        let mut mappings: Vec<Option<proto::Mapping>> =
            self.binaries.iter().map(|_| None).collect();
        // pprof has the source file with the function, and not with the line.
        let mut functions = Numbered::default();
        for (id, (place, location)) in
            (1..).zip(self.stacks.places.iter().zip(&self.names.locations))
        {
            let binary = &self.binaries[place.binary as usize];
            let address = address(binary, place);
            let mapping = mappings[place.binary as usize]
                .get_or_insert_with(|| mapping(binary, place.binary, address, strings));
            if let Some(before) = mapping.memory_start.checked_sub(address) {
                (mapping.memory_start, mapping.file_offset) =
                    (address, mapping.file_offset.saturating_sub(before));
            }
            mapping.memory_limit = mapping.memory_limit.max(address.saturating_add(1));
            let has_source = location.outermost().source.is_some();
            mapping.has_filenames |= has_source;
            mapping.has_line_numbers |= has_source;
            mapping.has_inline_frames |= location.lines.len() > 1;
            let lines = location.lines.iter().map(|line| proto::Line {
                function_id: u64::from(number(
                    &mut functions,
                    (line.function, line.source.map(|(file, _)| file)),
                )) + 1,
                line: line.source.map_or(0, |(_, line)| line.into()),
            });
            message.location.push(proto::Location {
                id,
                mapping_id: mapping.id,
                address,
                line: lines.collect(),
            });
        }
        let function = |(id, (function, file)): (u64, (u32, Option<u32>))| proto::Function {
            id,
            name: strings.of(&self.names.functions[function as usize].name),
            filename: file.map_or(0, |file| strings.of(&self.names.texts[file as usize])),
        };
        message.function = (1..).zip(functions).map(function).collect();

        // pprof takes the first mapping for the program.
        let mut nodes = vec![0_usize; self.binaries.len()];
        self.stacks
            .nodes
            .iter()
            .for_each(|node| nodes[self.stacks.places[node.frame as usize].binary as usize] += 1);
        message.mapping = mappings.into_iter().flatten().collect();
        message.mapping.sort_by_key(|mapping| {
            let index = mapping.id as usize - 1;
            let code = &self.binaries[index].code;
            let is_library = !code.path().starts_with(b"/")
                || file_name(code.path()).windows(3).any(|part| part == b".so");
            (
                code.kind() != FrameKind::User,
                is_library,
                Reverse(nodes[index]),
                code.path(),
            )
        });
    }
}

/// A binary lies elsewhere in each process, so one of those places stands for all.
fn address(binary: &Binary, place: &Place) -> u64 {
    let offset = place.offset.wrapping_sub(place.is_return.into());
    match binary.code {
        Code::File { .. } => binary
            .placement
            .start
            .wrapping_add(offset)
            .wrapping_sub(binary.placement.pgoff),
        Code::Named(_) => 0,
        _ => offset,
    }
}

fn mapping(binary: &Binary, number: u32, address: u64, strings: &mut Strings) -> proto::Mapping {
    let start = if binary.placement.len == 0 {
        address
    } else {
        binary.placement.start
    };
    proto::Mapping {
        id: u64::from(number) + 1,
        memory_start: start,
        memory_limit: start.saturating_add(binary.placement.len),
        file_offset: binary.placement.pgoff,
        filename: strings.of(&safe(binary.code.path())),
        build_id: binary
            .code
            .build_id()
            .map_or(0, |id| strings.of(&id.to_string())),
        // Otherwise pprof would look for the binaries itself.
        has_functions: true,
        ..proto::Mapping::default()
    }
}
