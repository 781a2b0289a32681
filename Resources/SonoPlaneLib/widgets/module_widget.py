"""The scripted module widget, which imports its panel, and hence the engine, when the module is first opened."""

from importlib import import_module

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget


class PanelWidget(ScriptedLoadableModuleWidget):
    """Delegates to `<module>Lib.panel.<module>Panel`. A subclass sets `logicClass`."""

    logicClass: type

    def setup(self) -> None:
        """Create the logic and the panel."""
        super().setup()
        self.logic = self.logicClass()
        panelClass = getattr(import_module(f"{self.moduleName}Lib.panel"), f"{self.moduleName}Panel")
        self.panel = panelClass(self.resourcePath(f"UI/{self.moduleName}.ui"), self.logic)
        self.ui = self.panel.ui
        self.layout.addWidget(self.panel.form.widget)

    def enter(self) -> None:
        """Activate the panel when the user opens the module."""
        self.panel.activate()

    def exit(self) -> None:
        """Deactivate the panel when the user leaves the module."""
        self.panel.deactivate()

    def cleanup(self) -> None:
        """Dispose of the panel when the module is unloaded."""
        self.panel.dispose()
