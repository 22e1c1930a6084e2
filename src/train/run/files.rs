//! The model and checkpoint files of a run: claimed before it starts, and written beside its steps.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    thread::JoinHandle,
};

use same_file::Handle;

use crate::{
    Error, Existing, Result, Training, check_output,
    output::{StagedFile, is_stream, resolve, unwritable},
};

#[derive(Default)]
pub(super) struct Files {
    pub model: Option<PathBuf>,
    /// None if the model goes to a device or a pipe.
    pub checkpoint: Option<PathBuf>,
    /// The thread that waits for the disk.
    committing: Option<JoinHandle<Result<()>>>,
    _lock: Option<Lock>,
}

impl Files {
    /// Checks that the files may be written, and keeps other runs from them until it is dropped.
    pub(super) fn claim(output: Option<&Path>, existing: Existing, inputs: &[&Path]) -> Result<Self> {
        let Some(model) = output else { return Ok(Self::default()) };
        check_output(model, Existing::Overwrite, inputs)?;
        if is_stream(model) {
            return Ok(Self { model: Some(model.into()), checkpoint: None, committing: None, _lock: None });
        }
        // What exists is settled only once no other run can change it.
        let lock = Lock::take(model)?;
        let checkpoint = Training::checkpoint_path(model);
        if existing == Existing::Refuse && checkpoint.exists() {
            return Err(Error::UnfinishedRun(checkpoint));
        }
        check_output(model, existing, inputs)?;
        check_output(&checkpoint, existing, inputs)?;
        Ok(Self {
            model: Some(model.into()),
            checkpoint: Some(checkpoint),
            committing: None,
            _lock: Some(lock),
        })
    }

    /// Refuses a disk that cannot take a new checkpoint and model while it still holds the last ones.
    pub(super) fn check_space(&self, model_bytes: u64, checkpoint_bytes: u64) -> Result<()> {
        let (Some(model), Some(checkpoint)) = (&self.model, &self.checkpoint) else { return Ok(()) };
        let size = |path: &Path| fs::metadata(path).map_or(0, |metadata| metadata.len());
        let one_save = model_bytes + checkpoint_bytes;
        // A save needs room beside the one before, of which some may be on the disk already.
        let on_disk = size(model) + size(checkpoint);
        let needed = one_save + one_save.saturating_sub(on_disk);
        let absolute = std::path::absolute(checkpoint).map_err(Error::io(checkpoint))?;
        let disk = fs4::statvfs(absolute.parent().unwrap_or(&absolute));
        // Some network file systems do not know their size.
        let Some(disk) = disk.ok().filter(|disk| disk.total_space() > 0) else { return Ok(()) };
        if disk.available_space() >= needed {
            return Ok(());
        }
        let cause = format!(
            "the model and its checkpoints need about {} MB of disk space, but only {} MB is free",
            needed.div_ceil(1_000_000),
            disk.available_space() / 1_000_000
        );
        Err(Error::io(model)(std::io::Error::new(std::io::ErrorKind::StorageFull, cause)))
    }

    /// Puts `staged` in place, in order, while the caller goes on.
    pub(super) fn commit_in_background(&mut self, staged: Vec<StagedFile>) -> Result<()> {
        self.wait()?;
        let thread =
            std::thread::Builder::new().spawn(|| staged.into_iter().try_for_each(StagedFile::commit));
        self.committing =
            Some(thread.map_err(|error| Error::memory(format!("cannot start a thread: {error}")))?);
        Ok(())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.committing.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    /// Waits until all that was committed is on disk.
    pub(super) fn wait(&mut self) -> Result<()> {
        let Some(thread) = self.committing.take() else { return Ok(()) };
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub(super) fn remove_checkpoint(&self) -> Result<()> {
        match &self.checkpoint {
            Some(path) if path.exists() => fs::remove_file(path).map_err(Error::io(path)),
            _ => Ok(()),
        }
    }
}

impl Drop for Files {
    /// Waits for any write that is under way, so that the lock outlasts it. That happens only if the run is
    /// ending with another error, so this one is not reported.
    fn drop(&mut self) {
        self.wait().ok();
    }
}

/// The system's lock on `MODEL.lock`. It ends with the process, so a file that a killed run leaves behind
/// stops nobody. The model itself cannot carry the lock, as every save replaces it.
struct Lock {
    path: PathBuf,
    file: Handle,
}

impl Lock {
    fn take(model: &Path) -> Result<Self> {
        let mut path = resolve(model).into_os_string();
        path.push(".lock");
        let path = PathBuf::from(path);
        loop {
            let file = File::options()
                .append(true)
                .read(true)
                .create(true)
                .open(&path)
                .map_err(unwritable(model))?;
            // Any other failure means a file system without locks, which is no reason not to train.
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Err(Error::InUse(model.into()));
            }
            let file = Handle::from_file(file).map_err(Error::io(&path))?;
            // The last holder may have removed the file between our opening and our locking it.
            if Handle::from_path(&path).is_ok_and(|current| current == file) {
                return Ok(Self { path, file });
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file with content is somebody's own, which only happens to have this name.
        if self.file.as_file().metadata().is_ok_and(|metadata| metadata.len() == 0) {
            fs::remove_file(&self.path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_too_small_for_the_checkpoint_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let files = Files::claim(Some(&folder.path().join("model")), Existing::Refuse, &[]).unwrap();
        files.check_space(1000, 3000).unwrap();
        let error = files.check_space(1000, 1 << 60).unwrap_err().to_string();
        assert!(error.contains("model: the model and its checkpoints need about"), "{error}");
    }
}
