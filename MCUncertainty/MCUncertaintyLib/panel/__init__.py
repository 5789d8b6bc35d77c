"""The module's widgets. They hold no logic: whatever touches the scene is outside this folder."""

from MCUncertaintyLib.panel.panel import Panel

__all__ = ["Panel"]
