//! Reductions and scans of tuples, with the author's own way of joining two.
//!
//! A front end calls [`Builder::open_join`], runs the author's function on what that gives, and passes its results
//! to [`Builder::close_reduce`] or [`Builder::close_scan`].

use super::elementwise::Domain;
use super::regions::{Construct, Frame, poison};
use super::{Builder, Checked};
use crate::{Axis, AxisSet, Combination, OpKind, Region, Value};

impl Builder {
    /// Gives two tuples, end to end, each with an element of every one of `tiles`.
    pub fn open_join(&mut self, tiles: &[Value]) -> Vec<Value> {
        self.attempt(poison(tiles).repeat(2), |builder| {
            let dtypes: Vec<_> =
                tiles.iter().map(|&tile| builder.check_value(tile)).collect::<Checked<_>>()?;
            builder.open(Construct::Join)?;
            Ok(dtypes
                .repeat(2)
                .into_iter()
                .map(|dtype| builder.add_parameter(dtype, AxisSet::new()))
                .collect())
        })
    }

    /// Reduces `tiles` over `axis`.
    pub fn close_reduce(
        &mut self,
        tiles: &[Value],
        axis: Axis,
        identity: &[Value],
        joined: &[Value],
    ) -> Vec<Value> {
        self.attempt(poison(tiles), |builder| {
            let join = builder.close_join("reduce", tiles, joined)?;
            builder.check_same_types(tiles, identity, "the tuple of tiles", "the identity")?;
            for &value in identity {
                builder.check_no_axes(value, "the identity of `reduce`", "make it with `full((), value)`")?;
                builder.check_hides_blocking(value, "the identity of `reduce`")?;
            }
            builder.emit_combine(
                "reduce",
                tiles,
                axis,
                Combination::Reduce { identity: identity.to_vec() },
                join,
            )
        })
    }

    /// Scans `tiles` along `axis`.
    pub fn close_scan(&mut self, tiles: &[Value], axis: Axis, reverse: bool, joined: &[Value]) -> Vec<Value> {
        self.attempt(poison(tiles), |builder| {
            let join = builder.close_join("scan", tiles, joined)?;
            builder.emit_combine("scan", tiles, axis, Combination::Scan { reverse }, join)
        })
    }

    fn close_join(&mut self, name: &str, tiles: &[Value], joined: &[Value]) -> Checked<Region> {
        tiles.iter().try_for_each(|&tile| self.check_value(tile).map(drop))?;
        self.check_same_types(tiles, joined, "the tuple of tiles", "`combine`")?;
        let what = format!("a result of the `combine` of `{name}`");
        for &value in joined {
            self.check_no_axes(value, &what, "put the tiles that it needs into the tuple")?;
            self.check_hides_blocking(value, &what)?;
        }
        let Some(Frame { construct: Construct::Join, region, .. }) = self.frames.pop() else {
            return Err(self.unbalanced());
        };
        let mut ops = region.ops.iter().map(|&id| &self.kernel.ops[id]);
        if let Some(op) = ops.find(|op| !matches!(op.kind, OpKind::Map(..))) {
            return Err(self
                .error(format!("the `combine` of `{name}` may use only elementwise operations"))
                .at(&op.location)
                .with_help("work this out beforehand, and choose with `select` in place of `branch`"));
        }
        Ok(Region { results: joined.to_vec(), ..region })
    }

    fn emit_combine(
        &mut self,
        name: &str,
        tiles: &[Value],
        axis: Axis,
        form: Combination,
        join: Region,
    ) -> Checked<Vec<Value>> {
        let axes = self.kernel.union_of_axes(tiles.iter().copied());
        self.check_axis_count(&axes)?;
        let values: Vec<Value> = tiles.iter().map(|&tile| self.emit_broadcast(tile, &axes)).collect();
        let Some(&first) = values.first() else { return Ok(Vec::new()) };
        self.check_combination(name, Domain::Any, first, &[axis])?;
        let revealed = values.iter().find_map(|&value| self.value_facts[value].reveals_block);
        let kept = if matches!(form, Combination::Scan { .. }) { axes } else { axes.without(axis) };
        let results = self.place(OpKind::Combine { values, axis, form, join }, tiles, self.location.clone());
        for &result in &results {
            self.kernel.values[result].axes = kept.clone();
            self.value_facts[result].reveals_block = revealed;
        }
        Ok(results)
    }
}
