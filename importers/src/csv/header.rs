//! Recognises rocprofv3's tables by their column names.

/// Rows that someone may have put above the header.
const MOST_TITLE_LINES: usize = 20;
/// A spreadsheet saves with the separator of its locale.
const SEPARATORS: [u8; 3] = *b",;\t";

macro_rules! columns {
    ($($column:ident = $name:literal $(| $older:literal)*,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Column { $($column,)* }

        /// Each column's name, and the names that older releases gave it.
        const NAMES: &[&[&str]] = &[$(&[$name $(, $older)*],)*];
    };
}

columns! {
    Start = "Start_Timestamp",
    End = "End_Timestamp",
    Correlation = "Correlation_Id",
    Process = "Process_Id",
    Thread = "Thread_Id",
    Domain = "Domain",
    Function = "Function",
    Agent = "Agent_Id",
    Queue = "Queue_Id",
    Stream = "Stream_Id",
    Dispatch = "Dispatch_Id",
    KernelId = "Kernel_Id",
    KernelName = "Kernel_Name",
    Lds = "LDS_Block_Size" | "Group_Segment_Size",
    Scratch = "Scratch_Size" | "Private_Segment_Size",
    Vgprs = "VGPR_Count",
    AccumVgprs = "Accum_VGPR_Count",
    Sgprs = "SGPR_Count",
    WorkgroupX = "Workgroup_Size_X",
    WorkgroupY = "Workgroup_Size_Y",
    WorkgroupZ = "Workgroup_Size_Z",
    GridX = "Grid_Size_X",
    GridY = "Grid_Size_Y",
    GridZ = "Grid_Size_Z",
    Direction = "Direction",
    Source = "Source_Agent_Id",
    Destination = "Destination_Agent_Id",
    Operation = "Operation",
    Bytes = "Allocation_Size" | "Bytes",
    Address = "Address",
    CounterName = "Counter_Name",
    CounterValue = "Counter_Value",
    SampleTime = "Sample_Timestamp",
    Instruction = "Instruction",
    Comment = "Instruction_Comment",
    Issued = "Wave_Issued_Instruction",
    StallReason = "Stall_Reason",
    Node = "Node_Id",
    LogicalNode = "Logical_Node_Id",
    AgentType = "Agent_Type",
    PciLocation = "Location_Id",
    Name = "Name",
    Product = "Product_Name",
    TotalDuration = "TotalDurationNs",
}

impl Column {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize][0]
    }
}

/// What a table's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Calls,
    Kernels,
    Copies,
    Allocations,
    Counters,
    Samples,
    Agents,
    Statistics,
}

impl Layout {
    /// Each with the columns that it must have. The first, with any other, identifies it.
    const ALL: [(Self, &[Column]); 8] = {
        use Column::*;
        [
            (Self::Samples, &[SampleTime, Instruction]),
            (Self::Counters, &[CounterValue, CounterName, Start, End]),
            (Self::Kernels, &[KernelName, Start, End]),
            (Self::Calls, &[Function, Domain, Thread, Start, End]),
            (Self::Copies, &[Direction, Start, End]),
            (Self::Allocations, &[Operation, Start, End]),
            (Self::Agents, &[AgentType, Node]),
            (Self::Statistics, &[TotalDuration, Name]),
        ]
    };

    /// Columns that give a table away although it lacks the identifying one.
    fn telltale(self) -> &'static [Column] {
        use Column::*;
        match self {
            Self::Samples => &[SampleTime, Dispatch],
            Self::Counters => &[CounterName, Start],
            Self::Kernels => &[KernelId, Start],
            Self::Calls => &[Domain, Start, Correlation],
            Self::Copies => &[Source, Start],
            Self::Allocations => &[Address, Start, Correlation],
            Self::Agents => &[AgentType, Node],
            Self::Statistics => &[TotalDuration, Name],
        }
    }
}

#[derive(Clone)]
pub(crate) struct Header {
    pub(crate) layout: Layout,
    pub(super) separator: u8,
    pub(super) width: usize,
    /// The header's line.
    pub(super) text: Vec<u8>,
    /// Where the rows begin.
    pub(super) end: usize,
    /// A column that the layout needs and the table lacks.
    pub(super) missing: Option<Column>,
    places: [Option<u16>; NAMES.len()],
}

impl Header {
    /// Looks for one in the beginning of a file.
    pub(crate) fn find(head: &[u8]) -> Option<Self> {
        let mut end = 0;
        head.split_inclusive(|byte| *byte == b'\n').take(MOST_TITLE_LINES).find_map(|line| {
            end += line.len();
            SEPARATORS
                .into_iter()
                .find_map(|separator| Self::parse(line.trim_ascii_end(), separator, end))
        })
    }

    fn parse(line: &[u8], separator: u8, end: usize) -> Option<Self> {
        let mut places = [None; NAMES.len()];
        let titles = || line.split(|byte| *byte == separator);
        for (place, title) in (0..=u16::MAX).zip(titles()) {
            let title = super::rows::unquoted(title).trim_ascii();
            let title = || {
                title
                    .iter()
                    .map(|byte| if *byte == b' ' { b'_' } else { byte.to_ascii_lowercase() })
            };
            let is_title =
                |name: &&str| name.bytes().map(|byte| byte.to_ascii_lowercase()).eq(title());
            if let Some(column) = NAMES.iter().position(|names| names.iter().any(is_title)) {
                places[column].get_or_insert(place);
            }
        }
        let has = |column: &Column| places[*column as usize].is_some();
        let (layout, needed) = (Layout::ALL.into_iter())
            .find(|(_, needed)| has(&needed[0]) && needed[1..].iter().any(has))
            .or_else(|| {
                Layout::ALL.into_iter().find(|(layout, _)| layout.telltale().iter().all(has))
            })?;
        let missing = needed.iter().copied().find(|column| !has(column));
        Some(Self {
            layout,
            separator,
            width: titles().count(),
            text: line.into(),
            end,
            missing,
            places,
        })
    }

    #[inline]
    pub(super) fn place(&self, column: Column) -> Option<usize> {
        self.places[column as usize].map(usize::from)
    }

    /// The place of the column whose text can hold separators, quotes and line breaks.
    pub(super) fn free_text(&self) -> Option<usize> {
        use Column::{Function, Instruction, KernelName, Product};
        [Function, KernelName, Instruction, Product]
            .into_iter()
            .find_map(|column| self.place(column))
    }

    /// Whether it has the times of events, unlike a summary that shares some columns.
    pub(crate) fn has_times(&self) -> bool {
        [Column::Start, Column::End, Column::SampleTime]
            .into_iter()
            .any(|time| self.place(time).is_some())
    }
}
