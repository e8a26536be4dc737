-- The ranges whose kernels took longest, wherever and whenever those ran.
select distinct name, extract_arg(arg_set_id, 'debug.kernels') as kernels,
  extract_arg(arg_set_id, 'debug.kernel_ns') as kernel_ns
from slice
where category = 'gpu_range'
order by kernel_ns desc
limit 20;
