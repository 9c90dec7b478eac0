mod datasets;
mod engine;
mod files;
mod status;
