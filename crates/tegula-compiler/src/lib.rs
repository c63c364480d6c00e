//! Tegula's planner, lowering and emitters (internal).
