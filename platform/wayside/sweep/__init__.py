"""`wayside sweep`: many trainings on Ray Tune, ranked on one validation suite."""
