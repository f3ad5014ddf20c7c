# Folds the output of `perf script -F comm,period,ip,sym`, as flame graph tools do.
/^\t/ { sub(/^[ \t]*[0-9a-f]+ /, ""); stack = ";" $0 stack; next }
/./   { period = $NF; comm = $1; next }
      { weight[comm stack] += period; stack = "" }
END   { for (stack in weight) print stack, weight[stack] }
