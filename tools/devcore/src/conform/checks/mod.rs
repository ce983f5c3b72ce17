//! The scenarios, by the checklist's sections. Each asks only what its row does.

pub mod commands;
pub mod outages;
pub mod states;
pub mod tour;
