-- The kernels that took the most GPU time.
select name, count(*) as launches, sum(dur) as total_ns, sum(dur) / count(*) as mean_ns
from slice
where category = 'kernel_dispatch'
group by extract_arg(arg_set_id, 'debug.kernel_name')
order by total_ns desc
limit 20;
