"""The graph that capture hands to the back end, and the rewrites that hold on any machine."""
