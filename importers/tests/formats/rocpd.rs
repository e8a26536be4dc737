use std::path::Path;

use crate::{folder, import};

/// The columns that roctap reads, and the two that it must not.
const RUN: &str = r#"
CREATE TABLE rocpd_string@ (id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string@ VALUES (1, 'HIP_RUNTIME_API_EXT'), (2, 'hipLaunchKernel'), (3, 'MARKER_CORE_RANGE_API'),
    (4, 'roctxThreadRangeA'), (5, 'MEMORY_COPY_HOST_TO_DEVICE'), (6, 'OMPT'), (7, 'load');
CREATE TABLE rocpd_info_node@ (id, hostname);
CREATE TABLE rocpd_info_process@ (id, nid, pid, command, environment);
INSERT INTO rocpd_info_process@ VALUES (1, 1, PID, 'secret --token', '{"KEY":"secret"}');
CREATE TABLE rocpd_info_thread@ (id, pid, tid, name);
INSERT INTO rocpd_info_thread@ VALUES (1, 1, 8, NULL);
CREATE TABLE rocpd_info_agent@ (id, pid, absolute_index, type, product_name, name, extdata);
INSERT INTO rocpd_info_agent@ VALUES (0, 1, 0, 'CPU', '', '', '{}'), (1, 1, 1, 'GPU', 'MI300X', 'gfx942', '{"location_id":256}');
CREATE TABLE rocpd_info_kernel_symbol@ (id, kernel_name, display_name, arch_vgpr_count, accum_vgpr_count, sgpr_count);
INSERT INTO rocpd_info_kernel_symbol@ VALUES (4, '_Z1kv.kd', 'k()', 8, 0, 16);
CREATE TABLE rocpd_info_pmc@ (id, name);
INSERT INTO rocpd_info_pmc@ VALUES (3, 'SQ_WAVES');
CREATE TABLE rocpd_event@ (id INTEGER PRIMARY KEY, category_id, stack_id, extdata);
INSERT INTO rocpd_event@ VALUES (1, 1, 2, '{}'), (2, 3, 1, '{"message":"step"}'), (3, 3, 3, '{"message":"tick"}'),
    (4, 0, 2, '{}'), (5, 0, 4, '{}'), (6, 6, 5, '{}'), (7, 3, 6, '{}');
CREATE TABLE rocpd_arg@ (event_id, position, name, value);
INSERT INTO rocpd_arg@ VALUES (1, 1, 'shared', '16'), (1, 0, 'function', '0x20'), (2, 0, 'message', 'step');
CREATE TABLE rocpd_region@ (pid, tid, start, end, name_id, event_id);
INSERT INTO rocpd_region@ VALUES (1, 1, 100, 140, 4, 2), (1, 1, 110, 120, 2, 1), (1, 1, 150, 160, 6, 6),
    (1, 1, 170, 180, 7, 7);
CREATE TABLE rocpd_track@ (id, pid, tid);
INSERT INTO rocpd_track@ VALUES (1, 1, 1);
CREATE TABLE rocpd_sample@ (track_id, timestamp, event_id);
INSERT INTO rocpd_sample@ VALUES (1, 130, 3);
CREATE TABLE rocpd_kernel_dispatch@ (pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, end,
    private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    grid_size_x, grid_size_y, grid_size_z, event_id);
INSERT INTO rocpd_kernel_dispatch@ VALUES (1, 1, 1, 4, 1, 1, 0, 200, 250, 0, 0, 4, 1, 1, 8, 2, 1, 4);
CREATE TABLE rocpd_pmc_event@ (event_id, pmc_id, value);
INSERT INTO rocpd_pmc_event@ VALUES (4, 3, 1.5), (4, 3, 2.0);
CREATE TABLE rocpd_memory_copy@ (pid, tid, start, end, name_id, dst_agent_id, src_agent_id, size, stream_id, event_id);
INSERT INTO rocpd_memory_copy@ VALUES (1, 1, 300, 310, 5, 1, 0, 64, 0, 5);
CREATE TABLE rocpd_memory_allocate@ (pid, tid, agent_id, type, level, start, end, address, size, event_id);
INSERT INTO rocpd_memory_allocate@ VALUES (1, 1, 1, 'ALLOC', 'REAL', 400, 410, 240, 32, NULL),
    (1, 1, NULL, 'FREE', 'SCRATCH', 500, 510, 0, 0, NULL);
"#;

pub(crate) fn add_run(path: &Path, pid: u32) {
    let statements = RUN.replace('@', &format!("_run{pid}")).replace("PID", &pid.to_string());
    let database = rusqlite::Connection::open(path).unwrap();
    database
        .execute_batch(&format!(
            "PRAGMA page_size = 512; PRAGMA journal_mode = WAL; BEGIN; {statements} COMMIT;"
        ))
        .unwrap();
}

#[test]
fn every_table_of_every_run_is_read_and_the_folder_is_left_alone() {
    let folder = folder(&[]);
    let path = folder.path().join("a?b#%20_results.db");
    add_run(&path, 7);
    add_run(&path, 9);
    let expected = |pid| {
        [
            &format!("process {pid} a?b#%20"),
            "gpu 0 MI300X at 0000:01:00.0",
            "hip_api hipLaunchKernel 110..120 thread 8 function=0x20 shared=16",
            "mark tick 130",
            "PushPop step 100..140",
            "PushPop load 170..180",
            "counter SQ_WAVES 200..250 3.5",
            "kernel k() 8x2x1 200..250 gpu 0 from 110 in range 1",
            "copy HostToDevice Some(64) 300..310 gpu 0",
            "Allocate 0xf0 Some(32)",
            "ScratchFree 0x0 None",
            "warning a?b#%20_results.db: 1 records are left out (unknown category \"OMPT\")",
        ]
        .map(String::from)
    };
    assert_eq!(import(&path).unwrap(), [expected(7), expected(9)].concat());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_cut_database_and_a_foreign_one_are_errors() {
    let folder = folder(&[]);
    let (cut, foreign) = (folder.path().join("cut.db"), folder.path().join("foreign.db"));
    add_run(&cut, 7);
    std::fs::File::options().write(true).open(&cut).unwrap().set_len(2000).unwrap();
    assert_eq!(import(&cut).unwrap_err(), "cut.db: the database is cut off or damaged");
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
    assert!(import(&foreign).unwrap_err().starts_with("foreign.db: not a recording"));
}
