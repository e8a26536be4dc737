-- What a killed job was in the middle of.
select category, name, trace_end() - ts as open_for_ns
from slice
where dur = -1
order by ts;
