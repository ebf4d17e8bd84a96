//! What one resample is. A scheme deals in units and knows nothing of their values.

mod arrangements;
mod block_length;
mod blocks;
mod dirichlet;
mod draws;
mod layout;
mod masks;
mod pool;
mod tiling;

pub use arrangements::{Arrangements, Exchange, Placement};
pub use block_length::block_length;
pub use blocks::{BlockKind, Blocks};
pub use dirichlet::{Dirichlet, Exponentials, dirichlet_weights};
pub use draws::Draws;
pub use layout::{Layout, Stratum, sort_by_label};
pub use masks::{Masks, TILE as MASK_TILE};
pub use pool::{Numbered, Pool};
pub use tiling::{Cursor, Piece};
