//! Who this process is.

use roctap_timeline::{Process, Rank};

/// Each launcher's variables for the rank and the number of ranks. One launcher may start another,
/// so the innermost comes first: torchrun, Open MPI, MPICH, MVAPICH, PMIx, Slurm.
const LAUNCHERS: [(&str, &str); 6] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMIX_RANK", "SLURM_NTASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];
const JOB_IDS: [&str; 5] =
    ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE"];

fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<Rank> {
    let number = |name: &str| variable(name)?.parse().ok();
    LAUNCHERS
        .iter()
        .find_map(|(rank, size)| Some(Rank { index: number(rank)?, world_size: number(size) }))
}

/// This process. Of its environment, only the rank and the job's id are taken.
pub fn this_process() -> Process {
    let variable = |name: &str| std::env::var(name).ok();
    let line_of =
        |path: &str| std::fs::read_to_string(path).ok().map(|text| text.trim_end().to_owned());
    Process {
        pid: std::process::id(),
        name: line_of("/proc/self/comm").unwrap_or_default(),
        host: Some(rustix::system::uname().nodename().to_string_lossy().into_owned()),
        boot_id: line_of("/proc/sys/kernel/random/boot_id"),
        rank: rank(variable),
        // torchrun's id is "none" unless the user gives one.
        job: JOB_IDS.into_iter().find_map(|name| variable(name).filter(|id| id != "none")),
        ..Process::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        for (variables, expected) in [
            ("SLURM_PROCID=1 SLURM_NTASKS=2 RANK=11 WORLD_SIZE=16", Some((11, Some(16)))),
            ("SLURM_PROCID=0 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", Some((3, Some(4)))),
            ("PMI_RANK=2 PMI_SIZE=8 RANK=first", Some((2, Some(8)))),
            ("SLURM_PROCID=5", Some((5, None))),
            ("HOME=/", None),
        ] {
            let variable = |name: &str| {
                variables
                    .split(' ')
                    .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
            };
            assert_eq!(
                rank(variable).map(|rank| (rank.index, rank.world_size)),
                expected,
                "{variables}"
            );
        }
    }
}
