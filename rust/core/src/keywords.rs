//! The core's messages, in the words of Python and C.

/// Each name that a message may hold in backquotes, and the keyword that stands for it.
const KEYWORDS: &[(&str, &str)] = &[
    ("resamples", "n_resamples"),
    ("level", "confidence_level"),
    ("keep", "keep_null"),
    ("centering", "center"),
    ("exchange", "permutation_type"),
    ("studentize", "studentize"),
    ("null_value", "null_value"),
    ("only", "terms"),
    ("weights", "wild_weights"),
    ("takes_indices", "pass_indices"),
    ("exact: Some(true)", "exact=True"),
    ("exact: Some(false)", "exact=False"),
    ("paired: true", "paired=True"),
    ("pooled: true", "pooled=True"),
    ("robust: true", "robust=True"),
    ("Stop::Precision", "stop.precision"),
    ("Adjust", "adjust"),
    ("Alternative", "alternative"),
    ("Centering", "center"),
    ("Compare", "compare"),
    ("Exchange", "permutation_type"),
    ("Method", "method"),
    ("ModelScheme", "scheme"),
    ("Permuted", "method"),
    ("Scheme", "scheme"),
    ("TwoSided", "two_sided"),
];

/// `message` with its options as keywords: `Method::ExpandedBca` becomes `method='expanded_bca'`.
pub fn in_keywords(message: &str) -> String {
    let keyword = |name: &str| {
        KEYWORDS.iter().find(|(rust, _)| *rust == name).map(|(_, keyword)| keyword.to_string())
    };
    let translated = |name: &str| {
        let (option, variant) = name.split_once("::")?;
        Some(format!("{}='{}'", keyword(option)?, heck::AsSnakeCase(variant)))
    };
    let parts = message.split('`').enumerate().map(|(place, part)| match place % 2 {
        0 => part.to_string(),
        _ => keyword(part).or_else(|| translated(part)).unwrap_or_else(|| format!("`{part}`")),
    });
    parts.collect()
}
