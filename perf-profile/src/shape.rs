//! Changes to the tree of named stacks, which every output then shows.

use crate::binary::{Binary, Code};
use crate::names::Names;
use crate::stacks::Stacks;
use perf_binaries::Runtime;

/// Under a Python function, the interpreter's frames only say how Python is run.
pub(crate) fn fold_interpreter(stacks: &mut Stacks, binaries: &[Binary], names: &Names) {
    let function =
        |place: usize| &names.functions[names.locations[place].outermost().function as usize];
    let is_python =
        Vec::from_iter((0..stacks.places.len()).map(|place| function(place).is_python()));
    if !is_python.contains(&true) {
        return;
    }
    let is_interpreter = |binary: &Binary| matches!(&binary.code, Code::File { path, .. } if Runtime::of_binary(path) == Some(Runtime::Python));
    let in_interpreter = Vec::from_iter(
        stacks
            .places
            .iter()
            .map(|place| is_interpreter(&binaries[place.binary as usize])),
    );
    let is_under_python = stacks.passes_through(&is_python);
    stacks.leave_out(|node, place| is_under_python[node] && in_interpreter[place]);
}
