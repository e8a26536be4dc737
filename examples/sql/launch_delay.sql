-- The work that waited longest between its call and its start.
select work.name, call.name as launched_by, work.ts - call.ts as delay_ns
from flow
join slice as call on call.id = flow.slice_out
join slice as work on work.id = flow.slice_in
order by delay_ns desc
limit 20;
