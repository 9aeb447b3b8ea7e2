-- workflow_step_by_parent has taken its place.
DROP INDEX jobyard.workflow_step_children;
