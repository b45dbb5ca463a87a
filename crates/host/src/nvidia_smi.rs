//! What `nvidia-smi` prints. Columns are found by name, since they differ between drivers.

use crate::text::number;

/// Reads `--format=csv` or `pmon`, a line at a time.
#[derive(Debug, Default)]
pub(crate) struct Table {
    columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct Row(Vec<(String, String)>);

impl Table {
    pub(crate) fn of(text: &str) -> Vec<Row> {
        let mut table = Self::default();
        text.lines().filter_map(|line| table.read(line)).collect()
    }

    /// Nothing for a header, or for a line that does not fit the header.
    pub(crate) fn read(&mut self, line: &str) -> Option<Row> {
        let cells: Vec<&str> = match line.strip_prefix('#') {
            Some(_) if !self.columns.is_empty() => return None,
            Some(header) => header.split_whitespace().collect(),
            None if line.contains(", ") => line.split(", ").collect(),
            None => line.split_whitespace().collect(),
        };
        if self.columns.is_empty() && (line.starts_with('#') || line.contains(", ")) {
            // Newer drivers answer to the old name of the throttle reasons, and print the new one.
            let name = |cell: &&str| cell.split(' ').next().unwrap_or(cell).replace("_event_", "_throttle_");
            self.columns = cells.iter().map(name).collect();
            return None;
        }
        let values = cells.iter().map(|cell| cell.trim().to_owned());
        (!self.columns.is_empty() && cells.len() >= self.columns.len())
            .then(|| Row(self.columns.iter().cloned().zip(values).collect()))
    }
}

impl Row {
    /// Nothing where the tool prints `[N/A]` or the like.
    pub(crate) fn text(&self, column: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, _)| name == column)?;
        Some(value.as_str()).filter(|value| !value.starts_with('[') && !["", "-", "N/A"].contains(value))
    }

    pub(crate) fn number(&self, column: &str) -> Option<f64> {
        number(self.text(column)?)
    }
}
